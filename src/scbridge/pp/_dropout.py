"""scImpute's gamma-normal mixture, which tells dropouts from trusted values.

The mixture describes ``x = log10(counts per million + 1.01)``. Matrices here hold ``x - FLOOR``,
so that they stay sparse, and all the zeros of a gene enter the fit as one weighted point.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

PSEUDOCOUNT = 1.01
FLOOR = float(np.log10(PSEUDOCOUNT))

_MAX_SHAPE = 20.0
_MAX_ITERATIONS = 100
_MIN_SD = 1e-8  # Below this, the normal component has collapsed onto one value.
_ENTRIES_PER_CHUNK = 2**18


class Mixture(NamedTuple):
    """``weight * Gamma(shape, rate) + (1 - weight) * Normal(mean, sd)``, for each gene.

    A gene that is all zero, or whose fit degenerated, has NaN throughout.
    """

    weight: np.ndarray
    shape: np.ndarray
    rate: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    def take(self, genes: np.ndarray) -> "Mixture":
        """Return the mixtures of `genes`."""
        return Mixture(*(parameter[genes] for parameter in self))

    def log_densities(self, x: np.ndarray, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the unweighted log densities, gamma then normal, of `x[i]` in `genes[i]`."""
        constant = self.shape * np.log(self.rate) - special.gammaln(self.shape)
        gamma = constant[genes] + (self.shape - 1)[genes] * np.log(x) - self.rate[genes] * x
        z = (x - self.mean[genes]) / self.sd[genes]
        return gamma, -0.5 * z**2 - np.log(self.sd * np.sqrt(2 * np.pi))[genes]

    def posterior(self, x: np.ndarray, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the dropout probability and the log density of `x[i]` in `genes[i]`."""
        gamma, normal = self.log_densities(x, genes)
        gamma += np.log(self.weight)[genes]
        normal += np.log1p(-self.weight)[genes]
        total = np.maximum(gamma, normal) + np.log1p(np.exp(-np.abs(gamma - normal)))
        return np.exp(gamma - total), total

    def is_dropout(self, x: np.ndarray, genes: np.ndarray, *, threshold: float) -> np.ndarray:
        """Tell whether `x[i]` is a dropout of `genes[i]`."""
        return (self.posterior(x, genes)[0] > threshold) & (x <= self.mean[genes])

    def usable(self) -> np.ndarray:
        """Tell which genes have an expressed component that is distinct from their dropouts."""
        gamma, normal = self.log_densities(self.mean + 1, np.arange(len(self.mean)))
        return (self.mean > np.log10(1 + PSEUDOCOUNT)) & ((self.mean > 1) | (gamma < normal))


def gamma_shape(gap: np.ndarray) -> np.ndarray:
    """Solve ``log(shape) - digamma(shape) = gap``, with scImpute's cap of 20.

    `gap` is the log of the mean less the mean of the logs, so this is the maximum-likelihood
    shape of a gamma distribution.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        start = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    free = (gap > 0) & (start < _MAX_SHAPE)
    root = start[free]
    for _ in range(3):  # The start is within 1.5%, from where Newton's method needs three steps.
        residual = np.log(root) - special.digamma(root) - gap[free]
        root -= residual / (1 / root - special.polygamma(1, root))
    shape = np.full(len(gap), _MAX_SHAPE)
    shape[free] = root
    return shape


def fit_mixture(values: sparse.csr_matrix) -> Mixture:
    """Fit every gene's mixture by expectation-maximisation.

    Parameters
    ----------
    values
        ``x - FLOOR`` for one cluster, cells by genes, without stored zeros.
    """
    columns = values.tocsc()
    parameters = np.full((len(Mixture._fields), columns.shape[1]), np.nan)
    detected = np.diff(columns.indptr)
    genes = np.flatnonzero(detected > 1)
    chunk = np.cumsum(detected[genes]) // _ENTRIES_PER_CHUNK
    # A degenerating fit divides by zero on its way to the NaN that marks it.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for number in np.unique(chunk):
            some = genes[chunk == number]
            parameters[:, some] = _fit_columns(columns[:, some])
    return Mixture(*parameters)


def _fit_columns(columns: sparse.csc_matrix) -> np.ndarray:
    """Run EM on all columns at once; each stops on its own likelihood, as if fitted alone."""
    n_cells, n_genes = columns.shape
    detected = np.diff(columns.indptr)
    starts = columns.indptr[:-1]
    mean = np.add.reduceat(columns.data, starts) / detected
    squares = np.add.reduceat((columns.data - np.repeat(mean, detected)) ** 2, starts)
    mixture = Mixture(
        weight=np.where(detected < n_cells, 1 - detected / n_cells, 0.01),
        shape=np.full(n_genes, 0.5),
        rate=np.ones(n_genes),
        mean=mean + FLOOR,
        sd=np.sqrt(squares / (detected - 1)),
    )
    # Each gene's points lie together: first its zeros as one point, then its other values.
    x = np.insert(columns.data, starts, 0.0) + FLOOR
    cells = np.insert(np.ones(columns.nnz), starts, n_cells - detected)
    sizes = detected + 1
    genes = np.repeat(np.arange(n_genes), sizes)
    dropout, _ = mixture.posterior(x, genes)

    fitted = np.full((len(mixture), n_genes), np.nan)
    active, previous = np.arange(n_genes), np.zeros(n_genes)
    for _ in range(_MAX_ITERATIONS):
        starts = np.cumsum(sizes) - sizes
        mixture = _maximise(x, cells * dropout, cells * (1 - dropout), genes, starts)
        dropout, log_density = mixture.posterior(x, genes)
        likelihood = np.add.reduceat(cells * log_density, starts) / np.log(10)
        sound = np.isfinite(likelihood) & (mixture.sd > _MIN_SD)
        fitted[:, active] = np.where(sound, mixture, np.nan)
        going = sound & ((likelihood - previous) ** 2 > 0.5)
        if not going.any():
            break
        if not going.all():
            points = going[genes]
            x, cells, dropout = x[points], cells[points], dropout[points]
            active, sizes = active[going], sizes[going]
            genes = np.repeat(np.arange(len(active)), sizes)
        previous = likelihood[going]
    return fitted


def _maximise(
    x: np.ndarray, lost: np.ndarray, kept: np.ndarray, genes: np.ndarray, starts: np.ndarray
) -> Mixture:
    """Take the M step, given the cells at each point that are dropouts (`lost`) and are not."""
    n_lost, n_kept = np.add.reduceat(lost, starts), np.add.reduceat(kept, starts)
    mean = np.add.reduceat(kept * x, starts) / n_kept
    variance = np.add.reduceat(kept * (x - mean[genes]) ** 2, starts) / n_kept
    gamma_mean = np.add.reduceat(lost * x, starts) / n_lost
    shape = gamma_shape(np.log(gamma_mean) - np.add.reduceat(lost * np.log(x), starts) / n_lost)
    return Mixture(n_lost / (n_lost + n_kept), shape, shape / gamma_mean, mean, np.sqrt(variance))
