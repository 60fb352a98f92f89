"""The recipe as published: scaled genes in, fresh weights each round, a growing labelled set."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import sparse
from sklearn.neighbors import kneighbors_graph

from scbridge._align import linalg
from scbridge._align.adapter import Cells
from scbridge._align.normalize import Normalizer, log_normalize
from scbridge.base import TrainingData
from scbridge.models.scbridge._losses import class_weights
from scbridge.models.scbridge._module import SCBRIDGEModule
from scbridge.models.scbridge._reliability import Reliability, cosines
from scbridge.models.scbridge._rounds import Batch, Rounds
from scbridge.models.scbridge._selection import select_reliable

MAX_ROUNDS, BATCH_SIZE = 21, 512
_MAX_EPOCHS, _ENOUGH_ACCURACY = 20, 0.99
_FEW_LEFT, _NOVEL_STOP = 512, 0.75
_NEIGHBOURS = 15
_EVALUATION_CELLS = 1_024


@dataclass
class GeneScaler:
    """One side's normalisation, and the mean and spread that standardise its genes."""

    logged: bool
    idf: np.ndarray | None
    means: np.ndarray
    factors: np.ndarray

    @classmethod
    def fit(cls, cells: Cells, normalizer: Normalizer) -> "GeneScaler":
        """Fit to the cells of one modality."""
        assert cells.counts is not None
        genes, idf = cells.counts.genes, None
        if normalizer.assay == "atac":
            frequency = np.bincount(genes.indices, minlength=genes.shape[1])
            idf = np.log((1 + len(cells)) / (1 + frequency)) + 1
        scaler = cls(normalizer.scale == "normalized", idf, np.empty(0), np.empty(0))
        means, spread = linalg.moments(scaler._normalize(cells))
        scaler.factors = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        scaler.means = (means * scaler.factors).astype(np.float32)
        return scaler

    def _normalize(self, cells: Cells) -> sparse.csr_matrix:
        assert cells.counts is not None
        if self.logged:
            return cells.counts.genes
        if self.idf is None:
            return log_normalize(cells.counts.genes, cells.counts.totals)
        weighted = linalg.scale_columns(cells.counts.genes, self.idf)
        return linalg.scale_rows(
            weighted, 1 / np.sqrt(linalg.squared_row_norms(weighted) + linalg.TINY)
        )

    def __call__(self, cells: Cells) -> sparse.csr_matrix:
        """Give the scaled genes. They stay sparse, so `means` is still to be subtracted."""
        return linalg.scale_columns(self._normalize(cells), self.factors)


def evaluate_genes(
    module: SCBRIDGEModule, scaled: sparse.csr_matrix, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run the network on scaled genes, making them dense a few cells at a time."""
    starts = range(0, scaled.shape[0], _EVALUATION_CELLS)
    parts = [module.evaluate(scaled[s : s + _EVALUATION_CELLS].toarray() - means) for s in starts]
    embedding, logits = zip(*parts, strict=True)
    return np.vstack(embedding), np.vstack(logits)


def mutual_neighbours(points: sparse.csr_matrix) -> sparse.csr_matrix:
    """Link the cells that are among each other's nearest, themselves included."""
    nearest = kneighbors_graph(points, min(_NEIGHBOURS, points.shape[0]), include_self=True)
    return nearest.multiply(nearest.T).astype(np.float32).tocsr()


def _shard(
    rows: np.ndarray, size: int, rng: np.random.Generator, rank: int, n_ranks: int
) -> list[np.ndarray]:
    """Shuffle this rank's rows into full batches, or into one if there are few."""
    own = rng.permutation(
        rows[rank::n_ranks] if len(rows) >= 2 * n_ranks else np.resize(rows, 2 * n_ranks)
    )
    n_batches = max(1, len(rows) // n_ranks // size)
    return [own[i * size : (i + 1) * size] for i in range(n_batches)]


class PaperRounds(Rounds):
    """The published schedule."""

    plan_defaults: ClassVar = {"lr": 5e-4, "alignment_weight": 1.0, "structure_weight": 1.0}

    def __init__(
        self,
        data: TrainingData,
        scalers: list[GeneScaler],
        max_rounds: int | None,
        batch_size: int | None,
        novel_types: bool,
    ) -> None:
        super().__init__(data, max_rounds or MAX_ROUNDS, batch_size or BATCH_SIZE)
        self.max_epochs = self.max_rounds * _MAX_EPOCHS
        sides = [data.reference.cells, *(query.cells for query in data.queries)]
        self.sides = [scaler(cells) for scaler, cells in zip(scalers, sides, strict=True)]
        self.scaled = sparse.vstack(self.sides, format="csr")
        self.means = np.array([scaler.means for scaler in scalers])
        self.side_of = np.repeat(np.arange(len(sides)), [len(side) for side in sides])
        self.graph = None
        if novel_types:
            nothing = sparse.csr_matrix((len(sides[0]),) * 2, dtype=np.float32)
            self.graph = sparse.block_diag(
                [nothing, *map(mutual_neighbours, self.sides[1:])], format="csr"
            )

    def batches(self, rng: np.random.Generator, rank: int, n_ranks: int) -> list[Batch]:
        """Pass once over the labelled cells, cycling through the unlabelled beside them."""
        labelled = self.progress.selected_in >= 0
        self.weights = class_weights(
            torch.from_numpy(self.progress.targets[labelled].sum(axis=0))
        ).numpy()
        firsts = _shard(np.flatnonzero(labelled), self.batch_size, rng, rank, n_ranks)
        seconds = _shard(self._unlabelled(), self.batch_size, rng, rank, n_ranks)
        return [(rows, seconds[i % len(seconds)]) for i, rows in enumerate(firsts)]

    def _unlabelled(self) -> np.ndarray:
        """Give the rows without a label, or all query rows if every one was given its label."""
        rows = np.flatnonzero(self.progress.selected_in < 0)
        return rows if len(rows) else np.arange(self.all_queries.start, self.all_queries.stop)

    def tensors(self, batch: Batch) -> dict[str, Any]:
        """Give the arrays of one step."""
        (first, second), rows, progress = batch, np.concatenate(batch), self.progress
        x = self.scaled[rows].toarray()
        x -= self.means[self.side_of[rows]]
        has_graph = self.graph is not None and progress.memberships is not None
        return {
            "x": x,
            "n_first": len(first),
            "offsets": 0.0,
            "targets": progress.targets[rows],
            "weights": progress.targets[rows] @ self.weights,
            "memberships": None if progress.memberships is None else progress.memberships[rows],
            "adjacency": self.graph[second][:, second].toarray() if has_graph else None,  # type: ignore[index]
        }

    def evaluate(self, module: SCBRIDGEModule) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and logits of all training cells."""
        parts = [
            evaluate_genes(module, side, means)
            for side, means in zip(self.sides, self.means, strict=True)
        ]
        embedding, logits = zip(*parts, strict=True)
        return np.vstack(embedding), np.vstack(logits)

    def advance(self, module: SCBRIDGEModule, accuracy: float) -> None:
        """Measure reliability anew; at the end of a round, select cells and start afresh."""
        progress = self.progress
        progress.epoch, progress.fresh_weights = progress.epoch + 1, False
        embedding, logits = self.evaluate(module)
        rows, prototypes = self._unlabelled(), self.labelled_prototypes(embedding)
        reliability = Reliability.fit(prototypes, embedding[rows], logits[rows], self.data.seed)
        close, sure = reliability.posteriors(embedding[rows], logits[rows])
        assigned = linalg.one_hot(
            cosines(embedding[rows], prototypes).argmax(axis=1), len(prototypes)
        )

        if progress.epoch == 1 or (accuracy < _ENOUGH_ACCURACY and progress.epoch < _MAX_EPOCHS):
            progress.memberships = progress.targets.copy()
            progress.memberships[rows] = assigned * (close * sure)[:, None]
            if progress.epoch == 1:
                self.start_prototypes(module, embedding, progress.selected_in >= 0)
            return
        chosen = select_reliable(close, sure) & (progress.selected_in[rows] < 0)
        stop = self._stop_reason(int(chosen.sum()), len(rows))
        if not stop:
            progress.selected_in[rows[chosen]], progress.targets[rows[chosen]] = (
                progress.round,
                assigned[chosen],
            )
            progress.memberships, progress.fresh_weights = None, True
            module.reset()
        self.close_round(0 if stop else int(chosen.sum()), accuracy, close * sure, stop)

    def _stop_reason(self, n_chosen: int, n_unlabelled: int) -> str:
        if self.graph is not None and self.share_selected >= _NOVEL_STOP:
            return f"{_NOVEL_STOP:.0%} of the query is selected"
        if not n_chosen:
            return "no further cell is reliable"
        if n_unlabelled - n_chosen <= _FEW_LEFT:
            return f"at most {_FEW_LEFT} cells would remain"
        return "reached the last round" if self.progress.round >= self.max_rounds else ""
