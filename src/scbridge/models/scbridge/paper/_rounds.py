"""The published schedule of rounds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse

from scbridge._linalg import one_hot, weighted_means
from scbridge._neighbours import mutual_pairs
from scbridge.models.scbridge._reliability import Reliability, cosines
from scbridge.models.scbridge._shared import Rounds, RoundsProgress
from scbridge.models.scbridge.paper._losses import class_weights
from scbridge.models.scbridge.paper._module import PaperModule

Batch = tuple[np.ndarray, np.ndarray]


@dataclass(kw_only=True)
class PaperProgress(RoundsProgress):
    """The state of the rounds, with a row for each reference cell and then each query cell."""

    #: Cells × types targets; and weights in the prototypes, which are None during a warm-up.
    targets: np.ndarray
    memberships: np.ndarray | None = None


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
    """Each round warms up for an epoch, trains until the labelled cells fit, and selects more."""

    progress: PaperProgress
    runs_all_epochs = False

    def __init__(
        self,
        module: PaperModule,
        sides: list[sparse.csr_matrix],
        labels: np.ndarray,
        seed: int,
    ) -> None:
        self.recipe = recipe = module.recipe
        self.module, self.sides, self.seed = module, sides, seed
        self.max_epochs = recipe.max_rounds * recipe.epochs_per_round
        sizes = [side.shape[0] for side in sides]
        self.scaled = sparse.vstack(sides, format="csr")
        self.means = np.array([scaler["means"] for scaler in module.scalers])
        self.side_of = np.repeat(np.arange(len(sides)), sizes)
        self.query_rows = self.side_of > 0
        self.progress = PaperProgress(
            targets=one_hot(labels, module.n_types),
            selected_in=np.where(labels >= 0, 0, -1),
        )
        self.graph = None
        if recipe.novel_types:
            graphs = [mutual_pairs(s, s, recipe.n_neighbors) for s in sides[1:]]
            nothing = sparse.csr_matrix((sizes[0], sizes[0]), dtype=np.float32)
            self.graph = sparse.block_diag([nothing, *graphs], format="csr")

    def _unlabelled(self) -> np.ndarray:
        """Give the rows without a label, or all query rows if every one was given its label."""
        rows = np.flatnonzero(self.progress.selected_in < 0)
        return rows if len(rows) else np.flatnonzero(self.query_rows)

    def batches(self, epoch: int, rank: int, n_ranks: int) -> list[Batch]:
        """Pass once over the labelled cells, cycling through the unlabelled beside them."""
        rng = np.random.default_rng([self.seed, epoch, rank])
        labelled = self.progress.selected_in >= 0
        self.weights = class_weights(
            torch.from_numpy(self.progress.targets[labelled].sum(axis=0))
        ).numpy()
        firsts = _shard(np.flatnonzero(labelled), self.recipe.batch_size, rng, rank, n_ranks)
        seconds = _shard(self._unlabelled(), self.recipe.batch_size, rng, rank, n_ranks)
        return [(rows, seconds[i % len(seconds)]) for i, rows in enumerate(firsts)]

    def tensors(self, batch: Batch) -> list[dict[str, Any]]:
        """Give the arrays of one step."""
        progress, parts = self.progress, []
        for rows in batch:
            x = self.scaled[rows].toarray()
            x -= self.means[self.side_of[rows]]
            targets, memberships = progress.targets[rows], progress.memberships
            parts.append(
                {
                    "x": x,
                    "targets": targets,
                    "weights": targets @ self.weights,
                    "memberships": None if memberships is None else memberships[rows],
                    "adjacency": None,
                }
            )
        if self.graph is not None and progress.memberships is not None:
            parts[1]["adjacency"] = self.graph[batch[1]][:, batch[1]].toarray()
        return parts

    def evaluate(self) -> tuple[np.ndarray, np.ndarray]:
        """Give the embedding and logits of all training cells."""
        found = [self.module.evaluate(side, values) for side, values in enumerate(self.sides)]
        embedding, logits = (
            np.vstack([x[name] for x in found]) for name in ("embedding", "calls")
        )
        return embedding, logits

    def advance(self, epoch: int, means: dict[str, float]) -> None:
        """Measure reliability anew; at the end of a round, select cells and start afresh."""
        progress, recipe, labelled = self.progress, self.recipe, self.progress.selected_in >= 0
        progress.epochs, progress.fresh_weights = progress.epochs + 1, False
        (embedding, logits), rows = self.evaluate(), self._unlabelled()
        prototypes = weighted_means(embedding[labelled], progress.targets[labelled])
        reliability = Reliability().fit(prototypes, embedding[rows], logits[rows], self.seed)
        close, sure = reliability.posteriors(embedding[rows], logits[rows])
        assigned = one_hot(cosines(embedding[rows], prototypes).argmax(axis=1), len(prototypes))

        unfinished = (
            means["accuracy"] < recipe.enough_accuracy
            and progress.epochs < recipe.epochs_per_round
        )
        if progress.epochs == 1 or unfinished:
            progress.memberships = progress.targets.copy()
            progress.memberships[rows] = assigned * (close * sure)[:, None]
            if progress.epochs == 1:  # both sets of prototypes start from all cells
                network = self.module.networks[0]
                buffers = network.labelled_prototypes, network.query_prototypes
                for buffer, part in zip(buffers, (labelled, ~labelled), strict=True):
                    buffer.copy_(
                        torch.from_numpy(
                            weighted_means(embedding[part], progress.memberships[part])
                        )
                    )
            return
        chosen = (np.minimum(close, sure) > recipe.threshold) & ~labelled[rows]  # Eq. 8
        stop = self._stop_reason(int(chosen.sum()), len(rows))
        if not stop:
            progress.selected_in[rows[chosen]] = progress.round
            progress.targets[rows[chosen]] = assigned[chosen]
            progress.memberships, progress.fresh_weights = None, True
            self.module.networks[0].reset()
        n_new = 0 if stop else int(chosen.sum())
        progress.close_round(means["accuracy"], close * sure, n_new, self.share_selected, stop)

    def _stop_reason(self, n_chosen: int, n_unlabelled: int) -> str:
        recipe = self.recipe
        if recipe.novel_types and self.share_selected >= recipe.novel_stop:
            return f"{recipe.novel_stop:.0%} of the query is selected"
        if not n_chosen:
            return "no further cell is reliable"
        if n_unlabelled - n_chosen <= recipe.few_left:
            return f"at most {recipe.few_left} cells would remain"
        return "reached the last round" if self.progress.round >= recipe.max_rounds else ""
