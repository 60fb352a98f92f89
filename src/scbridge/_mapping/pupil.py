"""A linear classifier that learns the namer's answers, so that any cell can be given one."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from scbridge import _linalg as linalg
from scbridge._linalg import TINY
from scbridge._moments import Moments
from scbridge._naming.gene_network import FLOOR


def cluster_logits(points: np.ndarray, clusters: np.ndarray, n: int) -> tuple[np.ndarray, ...]:
    """Give the slopes and the biases of `n` logits, whose softmax is the nearness to each cluster.

    It falls with the distance as the clusters' own cells do. Any spare cluster is never near.
    """
    found = Moments.of(points, clusters, n)
    width = 2 * found.sizes @ found.variances.mean(axis=1) / len(points) + FLOOR**2
    biases = np.where(found.sizes > 0, -(found.means**2).sum(axis=1) / width, -1 / TINY)
    return 2 * found.means / width, biases


def learn(features: np.ndarray, chances: np.ndarray, n_steps: int) -> np.ndarray:
    """Give the weights of logits that have the least cross-entropy against `chances`.

    The search runs on whitened features, and starts from a regression on the log-probabilities.
    """
    n = len(features)
    gram = features.T @ features / n
    whiten = linalg.matrix_power(gram + FLOOR**2 * np.eye(len(gram)), -0.5)
    x, logged = features @ whiten, np.log(chances + FLOOR**2 / chances.shape[1])
    start = x.T @ (logged - logged.mean(axis=1, keepdims=True)) / n

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        found = log_softmax(x @ flat.reshape(start.shape).astype(np.float32), axis=1)
        slopes = x.T @ (np.exp(found) - chances) / n
        return -(chances * found).sum(dtype=float) / n, slopes.ravel().astype(float)

    options = {"maxfun": n_steps, "ftol": TINY}
    best = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x
    return whiten @ best.reshape(start.shape)
