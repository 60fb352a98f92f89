"""Every method that the suite can run: the models, their ablations, and the peers."""

from collections.abc import Callable
from functools import partial

import models
import peers
from data import Task
from scoring import Outcome

from scbridge import GCNSC, SCBRIDGE
from scbridge.models.scbridge import DefaultRecipe, NamingSettings

Method = Callable[[Task, int], Outcome]
PEERS: dict[str, Method] = {
    "Seurat": peers.seurat,
    "Harmony": partial(peers.harmony, variable=True),
    "logistic regression": partial(peers.logistic, variable=True),
    "score_genes by cluster": partial(peers.by_cluster, ulm=False),
    "ULM by cluster": partial(peers.by_cluster, ulm=True),
    "CellTypist": peers.celltypist,
    "SingleR": peers.singler,
    "scANVI": peers.scanvi,
    "GLUE": peers.glue,
}
_CHANGES = {
    "no cross-entropy": {"classification_weight": 0},
    "no alignment loss": {"alignment_weight": 0},
    "no structure loss": {"structure_weight": 0},
    "all cells from the first round": {"first_share": 1},
    "one cut into clusters": {"naming": NamingSettings(n_cuts=1)},
}
ABLATIONS: dict[str, Method] = {
    "the namer alone": partial(models.namer, refined=True),
    "the namer's clusters alone": partial(models.namer, refined=False),
    **{
        f"SCBRIDGE, {name}": partial(models.run, SCBRIDGE, recipe=DefaultRecipe(**changes))
        for name, changes in _CHANGES.items()
    },
    "GCNSC, no graph": partial(models.run, GCNSC, graph=False),
    "GCNSC, no NMF": partial(models.run, GCNSC, nmf=False),
    "GCNSC, imputed": partial(models.run, GCNSC, impute=True),
}
METHODS: dict[str, Method] = {
    "SCBRIDGE": partial(models.run, SCBRIDGE),
    "GCNSC": partial(models.run, GCNSC),
    "SCBRIDGE, paper": partial(models.run, SCBRIDGE, recipe="paper"),
    "GCNSC, paper": partial(models.run, GCNSC, recipe="paper"),
    **ABLATIONS,
    **PEERS,
}


def applies(name: str, task: Task) -> bool:
    """Tell whether a method can take a task."""
    if name in PEERS and name.endswith("by cluster") != (task.kind == "markers"):
        return False
    if name in PEERS and (task.others or "annotation" in task.setup):
        return False
    if name in ("CellTypist", "SingleR"):
        return task.assay == "rna"
    return name != "GLUE" or task.genome is not None
