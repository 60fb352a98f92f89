"""The module is the model: it exists from the start, is what is saved, and is what predicts."""

import numpy as np
import pytest
import torch

from scbridge import InputError
from tests.helpers import create, probabilities, train

RECIPES = pytest.mark.parametrize("recipe", ["default", "paper"])


def weights(model):
    return {name: tensor.clone() for name, tensor in model.module.state_dict().items()}


@RECIPES
def test_the_module_has_its_weights_before_training_and_after_loading(
    cls, recipe, mdata, tmp_path
):
    model = create(cls, mdata, recipe)
    module, before = model.module, weights(model)
    assert sum(weight.numel() for weight in module.networks.parameters()) > 100
    train(model).save(tmp_path)
    assert model.module is module is model.trainer.lightning_module.module
    assert list(weights(model)) == list(before)
    assert any(not torch.equal(before[name], x) for name, x in module.named_parameters())
    torch.testing.assert_close(weights(cls.load(tmp_path)), weights(model), rtol=0, atol=0)
    stored = torch.load(tmp_path / "model.pt", weights_only=True)["model_state_dict"]
    torch.testing.assert_close(stored, weights(model), rtol=0, atol=0)


@RECIPES
def test_changing_the_networks_changes_the_predictions(cls, recipe, fitted, tmp_path):
    trained = fitted(cls, recipe)
    trained.save(tmp_path)
    model, rng = cls.load(tmp_path, trained.adata), torch.Generator().manual_seed(0)
    embedding = model.get_latent_representation()
    np.testing.assert_allclose(model.predict(soft=True), probabilities(trained), atol=1e-4)
    for weight in model.module.networks.parameters():
        weight.data = 3 * torch.randn(weight.shape, generator=rng)
    assert np.mean(model.predict() == trained.predict()) < 0.8
    assert not np.allclose(model.get_latent_representation(), embedding, atol=0.05)


@RECIPES
def test_forward_gives_the_inference_and_a_loss_for_every_weight(cls, recipe, mdata):
    model = train(create(cls, mdata, recipe), max_epochs=1)
    plan = model.trainer.lightning_module
    batch = plan.transfer_batch_to_device(next(iter(plan.train_dataloader())), "cpu", 0)
    model.module.zero_grad()
    inference, _, output = model.module(batch)
    output.loss.backward()
    assert all(x.isfinite().all() for part in inference for x in part.values())
    assert all(weight.grad is not None for weight in model.module.networks.parameters())


def test_a_failed_training_leaves_the_trained_module_as_it_was(cls, mdata):
    model = train(create(cls, mdata))
    before, counts = weights(model), mdata["atac"].X.data
    counts[0] = np.nan
    with pytest.raises(InputError):
        train(model)
    torch.testing.assert_close(weights(model), before, rtol=0, atol=0)
