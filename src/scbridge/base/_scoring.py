"""Applying a model's module to cells, without writing anything."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data.counts import Arrays, Counts
from scbridge._data.features import NEW_SAMPLE
from scbridge._data.layout import Layout
from scbridge._data.manager import Manager
from scbridge._data.reader import Reader
from scbridge._data.streaming import for_cells
from scbridge._linalg import one_hot
from scbridge._mapping.residual import is_other_sample
from scbridge._saved.run import Run
from scbridge.base._module import TransferModule

_MATRICES = ("embedding", "probabilities", "structure", "residual")
#: How many cells are compared with the model's own data, and how many of that data are tested.
_COMPARED_CELLS, _TESTED_CELLS = 100, 5_000
#: The most cells whose residuals tell whether they are of another sample.
_CHECKED_CELLS = 200_000


class OtherSampleError(InputError):
    """The cells are not of the sample that the model was fitted to."""


@dataclass
class Scores:
    """What a module finds for some query cells, before any threshold applies."""

    embedding: np.ndarray
    #: Cells × types, if the type is a known one; and the chance that it is.
    probabilities: np.ndarray
    known: np.ndarray
    novelty: np.ndarray
    group: np.ndarray
    #: Which cells are too shallow to be called novel, and which have no counts and no given label.
    shallow: np.ndarray
    empty: np.ndarray
    #: The module's further outputs.
    extra: dict[str, np.ndarray]

    @classmethod
    def of(cls, outputs: dict[str, np.ndarray], counts: Counts) -> "Scores":
        """Take a module's `outputs`. A given label is certain, and an empty cell has none."""
        found: dict[str, Any] = {k: v if k in _MATRICES else v[:, 0] for k, v in outputs.items()}
        given = counts.labels >= 0
        empty, probabilities = counts.empty & ~given, found.pop("probabilities")
        probabilities[empty] = 1 / probabilities.shape[1]
        probabilities[given] = one_hot(counts.labels[given], probabilities.shape[1])
        return cls(
            found.pop("embedding"),
            probabilities,
            np.where(given, 1, np.where(empty, 0, found.pop("known"))),
            np.where(given | empty, 0, found.pop("novelty")).astype(np.float32),
            found.pop("group").astype(int),
            (found.pop("shallow") > 0) & ~given,
            empty,
            found,
        )

    @property
    def own(self) -> Arrays:
        """All but the further outputs, by name."""
        return {name: values for name, values in vars(self).items() if name != "extra"}

    @classmethod
    def of_cells(cls, score: Callable[[Counts], "Scores"], *cells: Any, **shown: Any) -> "Scores":
        """Score the `cells` that `for_cells` takes."""

        def arrays(counts: Counts) -> Arrays:
            found = score(counts)
            return found.own | found.extra

        whole = for_cells(arrays, *cells, **shown)
        return cls(*(whole.pop(field.name) for field in fields(cls)[:-1]), whole)  # type: ignore[call-arg, arg-type]


def score_query(
    module: TransferModule,
    query: int,
    reader: Reader,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
    *,
    check_sample: bool = False,
    quiet: bool = False,
) -> Scores:
    """Score some `rows` of a query, or all of it. `check_sample` refuses another sample's."""
    if reader.batches is not None and (fitted := module.batches(query)):
        batches = reader.batches if rows is None else reader.batches[rows]
        if unseen := sorted(set(batches) - fitted):
            raise InputError(
                f"The model was not fitted to the batches {show(unseen)}. {NEW_SAMPLE}"
            )

    def score(counts: Counts) -> Scores:
        return Scores.of(module.predict(query, counts, reader.present, check_sample), counts)

    scores = Scores.of_cells(score, reader, rows, batch_size, quiet=quiet)
    residuals, tested = scores.extra.pop("residual", None), np.flatnonzero(~scores.empty)
    tested = tested[:: 1 + len(tested) // _CHECKED_CELLS]
    if check_sample and residuals is not None and is_other_sample(residuals[tested]):
        raise OtherSampleError(
            f"The cells of {reader.source.modality!r} differ in their counts from all that the "
            "model was fitted to, so many are of another sample, and it would mislabel them. "
            + NEW_SAMPLE
        )
    return scores


def are_fitted_cells(run: Run, query: int, reader: Reader, own: Reader) -> bool:
    """Tell whether cells are among a model's `own` data, and that data is of the fitted sample.

    Names alone do not tell, since samples share barcodes, and rows may be only numbered.
    """
    rows = np.arange(0, len(reader), 1 + len(reader) // _COMPARED_CELLS)
    namesakes = np.flatnonzero(own.adata.obs_names.isin(reader.adata.obs_names[rows]))
    if not len(namesakes):
        return False
    weights = np.random.default_rng(0).random(len(own.present)) * (own.present & reader.present)
    ours, theirs = reader.read(rows).genes @ weights, own.read(namesakes).genes @ weights
    if not np.isclose(ours[:, None], theirs, rtol=1e-9).any(axis=1).all():
        return False
    tested = np.arange(0, len(own), 1 + len(own) // _TESTED_CELLS)
    try:
        score_query(run.module, query, own, tested, check_sample=True)
    except OtherSampleError:
        return False
    return True


def score_rna(
    module: TransferModule,
    query: int,
    layout: Layout,
    mdata: MuData,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
) -> Scores:
    """Score the RNA of a query's paired nuclei alone. A label is weighed, and so not certain."""
    source = layout.queries[query].paired
    assert source is not None
    reader = Manager.of(layout, [source]).reader(source, mdata)

    def score(counts: Counts) -> Scores:
        found = module.predict_rna(query, counts, reader.present)
        return Scores.of(found, replace(counts, labels=np.full(len(counts), -1)))

    return Scores.of_cells(score, reader, rows, batch_size)


def with_rna(
    own: Scores,
    module: TransferModule,
    query: int,
    layout: Layout,
    reader: Reader,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
) -> Scores:
    """Give those of a query's `rows` whose RNA is at hand one answer from both assays."""
    if reader.pairs is None or reader.source.paired is None:
        return own
    rows = np.arange(len(reader)) if rows is None else rows
    pairs = reader.pairs[rows]
    own = replace(own, extra=own.extra | {"paired": pairs >= 0})
    ours = np.flatnonzero((pairs >= 0) & (reader.labels[rows] < 0))
    if not len(ours):
        return own
    rna = score_rna(module, query, layout, reader.mdata, pairs[ours], batch_size)
    both = (
        {
            name: getattr(found, name)[taken].reshape(len(ours), -1).astype(np.float32)
            for name in ("probabilities", "known", "novelty", "shallow", "empty")
        }
        for found, taken in ((own, ours), (rna, slice(None)))
    )
    if (joint := module.join(query, *both)) is None:
        return own
    joint["embedding"] = np.where(own.empty[ours, None], rna.embedding, own.embedding[ours])
    joint["empty"] = np.zeros((len(ours), 1))
    for name, found in joint.items():
        values = getattr(own, name).copy()
        values[ours[~rna.empty]] = (found if name in _MATRICES else found[:, 0])[~rna.empty]
        setattr(own, name, values)
    return own


def score_with(
    run: Run,
    query: int,
    reader: Reader,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
    *,
    check_sample: bool,
) -> Scores:
    """Score some `rows` of one of a run's queries, with their RNA if they have it."""
    own = score_query(run.module, query, reader, rows, batch_size, check_sample=check_sample)
    return with_rna(own, run.module, query, run.layout, reader, rows, batch_size)


def embed_reference(
    module: TransferModule,
    reader: Reader,
    rows: np.ndarray | None = None,
    batch_size: int | None = None,
    *,
    quiet: bool = False,
) -> np.ndarray:
    """Embed some `rows` of the reference, or all of it."""

    def embed(counts: Counts) -> Arrays:
        return {"embedding": module.embed_reference(counts, reader.present)}

    return for_cells(embed, reader, rows, batch_size, quiet=quiet)["embedding"]


def as_rows(indices: Any, n_cells: int) -> np.ndarray:
    """Give the positions that `indices`, or a mask, choose among so many cells."""
    chosen = np.atleast_1d(np.arange(n_cells)[indices] if isinstance(indices, slice) else indices)
    if chosen.dtype == bool and chosen.shape == (n_cells,):
        chosen = np.flatnonzero(chosen)
    usable = chosen.dtype.kind in "iu" and chosen.ndim == 1 and len(chosen)
    if not usable or chosen.min() < -n_cells or chosen.max() >= n_cells:
        raise InputError(
            f"`indices` must choose at least one of the {n_cells:,} cells, by position or with a "
            "mask of that length."
        )
    return chosen.astype(np.int64) % n_cells


def score_queries(
    run: Run,
    readers: dict[int, Reader],
    indices: Any,
    batch_size: int | None,
    *,
    check_sample: bool,
) -> tuple[Scores, pd.Index]:
    """Score the cells that `indices` choose of some queries, counted one query after another."""
    first, *others = (reader.adata.obs_names for reader in readers.values())
    names, parts, start = first.append(others), [], 0
    rows = np.arange(len(names)) if indices is None else as_rows(indices, len(names))
    wanted, order = np.unique(rows, return_inverse=True)
    for i, reader in readers.items():
        own = wanted[(wanted >= start) & (wanted < start + len(reader))] - start
        if len(own):
            parts.append(score_with(run, i, reader, own, batch_size, check_sample=check_sample))
        start += len(reader)
    if indices is None and len(parts) == 1:
        return replace(parts[0], extra={}), names
    joined = {name: np.concatenate([x.own[name] for x in parts])[order] for name in parts[0].own}
    return Scores(**joined, extra={}), names[rows]


def is_part_of(adata: AnnData, whole: AnnData) -> bool:
    """Tell whether some cells have the features of a modality, and names that occur in it."""
    return adata.var_names.equals(whole.var_names) and bool(
        adata.obs_names.isin(whole.obs_names).all()
    )
