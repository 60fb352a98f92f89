"""Training as a scheduler's job: signals, other jobs' checkpoints, and the choice of devices."""

import signal

import pytest
import scvi
import torch
from lightning.pytorch import Callback

from scbridge import SCBRIDGE
from tests.helpers import assert_same_results, create, refused, train


@pytest.mark.parametrize("hook", ["on_train_batch_start", "on_train_end"])
def test_sigterm_gives_the_usual_status(mdata, hook):
    terminate = type("Terminate", (Callback,), {hook: lambda *a: signal.raise_signal(15)})
    model, handler = create(SCBRIDGE, mdata), signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit) as stopped:
        train(model, callbacks=[terminate()])
    assert (stopped.value.code, model.is_trained) == (143, False)
    assert signal.getsignal(signal.SIGTERM) is handler


@pytest.mark.parametrize("is_given", [False, True])
def test_another_jobs_checkpoint_is_ignored(fitted, mdata, tmp_path, monkeypatch, is_given):
    expected = fitted(SCBRIDGE)
    (tmp_path / "hpc_ckpt_1.ckpt").write_text("of another job")
    monkeypatch.setattr(scvi.settings, "logging_dir", tmp_path)
    monkeypatch.setenv("SLURM_NTASKS", "1")
    monkeypatch.setenv("SLURM_JOB_NAME", "label")
    options = {"default_root_dir": tmp_path} if is_given else {}
    assert_same_results(train(create(SCBRIDGE, mdata), **options), expected)
    assert [path.name for path in tmp_path.iterdir()] == ["hpc_ckpt_1.ckpt"]


def test_all_devices_of_a_cpu_are_one_process(fitted, mdata):
    assert_same_results(train(create(SCBRIDGE, mdata), devices=-1), fitted(SCBRIDGE))


@pytest.mark.parametrize(
    "options", [{"devices": 0}, {"devices": [0]}, {"accelerator": "fast"}, {"accelerator": "gpu"}]
)
def test_devices_that_are_not_there(mdata, options):
    if options == {"accelerator": "gpu"} and torch.cuda.is_available():
        pytest.skip("there is a GPU")
    with refused("Cannot train with accelerator=", "Leave both out"):
        train(create(SCBRIDGE, mdata), **options)
