"""A model of format 1 or 2, which stored steps in place of weights, as a module."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scvi.module.base import BaseModuleClass

from scbridge._data.counts import Arrays, Counts
from scbridge._saved.interpreter import Cells, Predictor
from scbridge.reference._profiles import Profiles


class SteppedModule(BaseModuleClass):
    """Predicts as a `TransferModule` does, by its `predictors`.

    They are named ``reference``, ``embedder`` and, with each query's position after it, ``query``,
    ``rna`` and ``joint``. A model need not have them all.
    """

    device = torch.device("cpu")

    def __init__(self, predictors: Mapping[str, Predictor | None], profiles: Profiles) -> None:
        super().__init__()
        self.predictors = {name: found for name, found in predictors.items() if found is not None}
        self._latent, self._n_types = profiles.latent, len(profiles.sizes)
        self.knows_reference = "reference" in self.predictors

    def _run(self, name: str, counts: Counts, present: np.ndarray) -> Arrays:
        return self.predictors[name](Cells.of(counts, self._n_types, present))

    def predict(self, query: int, counts: Counts, present: np.ndarray, check: bool) -> Arrays:
        """Give the results of some cells of a query."""
        return self._run(f"query{query}", counts, present)

    def predict_rna(self, query: int, counts: Counts, present: np.ndarray) -> Arrays:
        """Give the results of the RNA that is paired with a query."""
        return self._run(f"rna{query}", counts, present)

    def join(self, query: int, own: Arrays, rna: Arrays) -> Arrays | None:
        """Give paired nuclei one answer, unless their RNA has no say."""
        inputs = {f"own_{k}": v for k, v in own.items()} | {f"rna_{k}": v for k, v in rna.items()}
        joint = self.predictors.get(f"joint{query}")
        return None if joint is None else joint(Cells(inputs))

    def embed_reference(self, counts: Counts, present: np.ndarray) -> np.ndarray:
        """Embed some cells of the reference."""
        return self._run("reference", counts, present)["embedding"]

    def batches(self, query: int) -> set[str]:
        """Name the batches that a query was fitted to."""
        return self.predictors[f"query{query}"].batches

    @property
    def anchors(self) -> np.ndarray | None:
        """The embedding of the reference's kept cells, if later samples can join it."""
        embedder = self.predictors.get("embedder")
        return None if embedder is None else embedder(Cells({"latent": self._latent}))["embedding"]

    def to_plain(self) -> tuple[dict[str, Any], Arrays]:
        """Give each predictor's steps, and all of their arrays."""
        listed: dict[str, Any] = {}
        arrays: Arrays = {}
        for name, predictor in self.predictors.items():
            plain, own = predictor.to_plain()
            listed[name] = plain | {"name": name}
            arrays |= {f"{name}.{key}": array for key, array in own.items()}
        return listed, arrays

    @classmethod
    def from_plain(
        cls, listed: Mapping[str, Any], arrays: Arrays, profiles: Profiles
    ) -> "SteppedModule":
        """Undo `to_plain`."""
        predictors = {}
        for name, plain in listed.items():
            if plain is not None:
                prefix = f"{plain['name']}."
                own = {
                    k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)
                }
                predictors[name] = Predictor.from_plain(plain, own)
        return cls(predictors, profiles)


def steps_of_format_2(content: Mapping[str, Any]) -> dict[str, Any]:
    """Gather the predictors of a file of format 2, under the names that they now have."""
    reference = content["reference"]
    listed = {"reference": reference["predictor"], "embedder": reference["embedder"]}
    for i, query in enumerate(content["queries"]):
        bridge = content.get("bridges", {}).get(query["source"]["modality"], {})
        listed[f"query{i}"] = query["predictor"]
        listed |= {f"{part}{i}": plain for part, plain in bridge.items()}
    return listed
