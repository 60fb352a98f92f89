"""Expression for query cells, borrowed from their neighbours in the reference."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from scbridge._checks import InputError, show
from scbridge._data.genes import Genes, feature_names
from scbridge._data.reader import Reader
from scbridge._matrices.rows import chunks
from scbridge.reference._normalize import TOTAL

N_NEIGHBOURS = 50
_MAX_VALUES = 1_000_000_000


def _normalised(reader: Reader, rows: np.ndarray, to_genes: sparse.spmatrix) -> sparse.csr_matrix:
    return reader.matrix.normalised(rows, to_genes, TOTAL * (reader.source.scale == "counts"))


def _own_genes(reader: Reader) -> tuple[Genes, sparse.csr_matrix]:
    """List all genes of a modality, and give the matrix that sums its features into them."""
    var, modality = reader.matrix.var, reader.source.modality
    every, gene_map = Genes.of_reference(var, modality)
    return every, gene_map.matrix(feature_names(var, modality, gene_map.column), len(every.names))


def neighbour_weights(anchors: np.ndarray, embedding: np.ndarray, k: int) -> sparse.csr_matrix:
    """Give each row of `embedding` equal weights on its `k` nearest `anchors`."""
    search = NearestNeighbors(n_neighbors=min(k, len(anchors))).fit(anchors)
    return search.kneighbors_graph(embedding).astype(np.float32) / min(k, len(anchors))


def pooled_profiles(reader: Reader, rows: np.ndarray, weights: sparse.spmatrix) -> pd.DataFrame:
    """Give groups × genes sums of the log-normalised `rows`, under groups × rows `weights`."""
    (every, to_genes), weights = _own_genes(reader), sparse.csc_matrix(weights)
    parts = chunks(len(rows))
    sums = sum((weights[:, p] @ _normalised(reader, rows[p], to_genes)).toarray() for p in parts)
    return pd.DataFrame(sums, columns=every.names)


def neighbour_profiles(
    reader: Reader,
    rows: np.ndarray,
    anchors: np.ndarray,
    embedding: np.ndarray,
    genes: Sequence[str] | None,
    n_neighbors: int,
) -> pd.DataFrame:
    """Average, for each row of `embedding`, the nearest reference `rows`, at `anchors`."""
    every, to_genes = _own_genes(reader)
    wanted = every.names if genes is None else list(genes)
    found = pd.Index(every.aliases, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    if (found < 0).any():
        missing = [name for name, position in zip(wanted, found, strict=True) if position < 0]
        raise InputError(
            f"The reference has no genes {show(missing)}; its names are like "
            f"{show(every.names[:3])}."
        )
    if len(embedding) * len(wanted) > _MAX_VALUES:
        raise InputError(
            f"{len(embedding):,} cells × {len(wanted):,} genes would take over 4 GB. Name "
            "the `genes` that you need."
        )
    values = _normalised(reader, rows, to_genes[:, every.alias_genes[found]])
    profiles = np.empty((len(embedding), len(wanted)), dtype=np.float32)
    for part in chunks(len(embedding)):
        profiles[part] = (
            neighbour_weights(anchors, embedding[part], n_neighbors) @ values
        ).toarray()
    return pd.DataFrame(profiles, columns=wanted, copy=False)
