"""Train on two CPU processes, and have each note what it ended with."""

import sys
import time
from pathlib import Path

import torch

from scbridge import SCBRIDGE
from scbridge.datasets import simulate
from scbridge.models.scbridge import DefaultRecipe

folder, strategy = Path(sys.argv[1]), sys.argv[2]
mdata = simulate(peaks_per_cell=300)
SCBRIDGE.setup_mudata(mdata)
model = SCBRIDGE(mdata, recipe=DefaultRecipe(max_rounds=3, steps_per_epoch=10))
model.train(accelerator="cpu", devices=2, strategy=strategy, enable_progress_bar=False)

rank, obs = model.trainer.global_rank, mdata["atac"].obs
ended = {
    "weights": model.module.state_dict(),
    "selected_in": obs["scbridge_round"].tolist(),
    "labels": obs["scbridge_label"].tolist(),
    "rounds": len(model.rounds),
}
torch.save(ended, folder / f"rank{rank}.pt")
time.sleep(rank == 0)  # so that the other rank would look for the model too soon
model.save(folder / f"model{rank}")
SCBRIDGE.load(folder / "model0")
