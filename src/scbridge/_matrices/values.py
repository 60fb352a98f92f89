"""Telling from a few cells what kind of values a matrix holds."""

import numpy as np
from scipy import sparse, stats

MAX_LOGGED = 20  # log2 of a million
_MAX_LOGGED_SKEW = 15
_BASES = (np.e, 2, 10)
#: The skew of a strong gene's values: up to the first speaks for logs, from the second for scores.
_SKEW = (0.75, 1.1)
_MAX_LOGGED_GROWTH = 0.3
_MIN_CELLS = 10

#: Each kind of values, as a message calls it. The first three can be used, in this order.
KINDS = {
    "integers": "counts",
    "scores": "fractional counts or scores",
    "logged": "log-normalised values",
    "zeros": "only zeros",
    "mixed": "counts in some cells and log-normalised values in others",
    "scaled": "negative values, as scaled genes do",
    "missing": "NaN or infinite values",
}


def _are_multiples(sample: sparse.csr_matrix, values: np.ndarray) -> bool:
    """Tell whether each cell's `values` are multiples of its smallest, as scaled counts are."""
    sizes = np.diff(sample.indptr)
    smallest = np.minimum.reduceat(values, sample.indptr[:-1][sizes > 0])
    ratios = values / np.repeat(smallest, sizes[sizes > 0])
    ratios = ratios[(ratios > 1.01) & (ratios < 50)]
    return len(ratios) >= 10 and bool((abs(ratios - ratios.round()) < 0.01).mean() > 0.9)


def _have_one_total(sample: sparse.csr_matrix) -> bool:
    totals = np.asarray(sample.sum(axis=1)).ravel()
    totals = totals[totals > 0]
    return len(totals) > 1 and bool(np.ptp(totals) < 0.01 * totals.mean())


def _undo(sample: sparse.csr_matrix, base: float) -> sparse.csr_matrix:
    return (sample.astype(np.float64) * np.log(base)).expm1()


def log_base(sample: sparse.csr_matrix) -> float | None:
    """Give the base in which values provably are logs: undone, they are counts or normalised."""
    values = sample.data
    if not len(values) or values.min() < 0 or values.max() > MAX_LOGGED:
        return None
    if _are_multiples(sample, values) or _have_one_total(sample):
        return None
    for base in _BASES:
        undone = _undo(sample, base)
        if _are_multiples(sample, undone.data) or _have_one_total(undone):
            return base
    return None


def unlogged(sample: sparse.csr_matrix) -> sparse.csr_matrix:
    """Undo the log of values that are not negative."""
    return _undo(sample, log_base(sample) or np.e)


def _is_mixed(sample: sparse.csr_matrix) -> bool:
    """Tell whether some cells hold counts and the others provably logs, as a join can give."""
    fractions = (sample - sample.floor()).getnnz(axis=1) > 0
    whole = ~fractions & (sample.getnnz(axis=1) > 0)
    if min(fractions.sum(), whole.sum()) < _MIN_CELLS or log_base(sample):
        return False
    return log_base(sample[fractions]) is not None


def proven_kind(sample: sparse.csr_matrix, assay: str) -> str | None:
    """Give the one of `KINDS` that some cells hold, or None for small fractions of any origin."""
    values = sample.data
    if not len(values):
        return "zeros"
    if not np.isfinite(values).all():
        return "missing"
    if values.min() < 0:
        return "logged" if assay == "protein" else "scaled"  # CLR and dsb are centred
    if (values == values.round()).all():
        return "integers"
    if _is_mixed(sample):
        return "mixed"
    if values.max() > MAX_LOGGED or _are_multiples(sample, values):
        return "scores"
    if assay == "protein" or log_base(sample):
        return "logged"
    heavy_tail = np.quantile(values, 0.9999) > _MAX_LOGGED_SKEW * np.median(values)
    return "scores" if heavy_tail or _have_one_total(sample) else None


def likely_kind(sample: sparse.csr_matrix) -> str | None:
    """Tell small scores from logs by their shape, or give None if it fits both.

    A strong gene's scores trail off to high values, and a log removes that tail. And values that
    were normalised do not grow with the number of features that a cell has.
    """
    sample = sample[np.diff(sample.indptr) > 0].astype(np.float64)
    by_gene, sizes = sample.tocsc(), np.diff(sample.indptr)
    strongest = np.argsort(-np.asarray(sample.sum(axis=0)).ravel(), kind="stable")[:100]
    genes = (by_gene.data[by_gene.indptr[g] : by_gene.indptr[g + 1]] for g in strongest)
    centred = [v - v.mean() for v in genes if len(v) >= _MIN_CELLS and np.ptp(v) > 0]
    if not centred:
        return None
    skew = np.median([(v**3).mean() / v.std() ** 3 for v in centred])
    if skew >= _SKEW[1]:
        return "scores"
    means = np.asarray(sample.sum(axis=1)).ravel() / sizes
    varies = np.ptp(sizes) > 0 and np.ptp(means) > 0
    grows = varies and stats.spearmanr(sizes, means).statistic > _MAX_LOGGED_GROWTH
    return "logged" if skew <= _SKEW[0] and not grows else None
