"""From a model's logits to the outputs of a query's predictor."""

import numpy as np

from scbridge._linalg import TINY
from scbridge._mapping.mapped import Mapped
from scbridge._mapping.view import relative_depth
from scbridge._predictor import Step, steps


def with_call(chances: Step, call: Step, n_types: int) -> Step:
    """Make a `call` the likeliest type, while it keeps its own probability among `chances`.

    A type that would pass it gives up the excess, which all the other types share evenly.
    """
    right = steps.maximum(steps.row_sum(call * chances), 1.01 / n_types)
    others, even = 1 - call, 1 / (n_types - 1)
    rivals = (chances + TINY) * others
    shares, room = rivals / steps.row_sum(rivals), 0.999 * right / (1 + TINY - right) - even
    kept = steps.clip(room / steps.maximum(steps.row_max(shares) - even, np.float32(1e-6)), 0, 1)
    return call * right + (1 - right) * (kept * shares + (1 - kept) * even * others)


def outputs(query: Mapped, logits: Step, calls: Step | None = None) -> dict[str, Step]:
    """Read the results from cells × (types + 1) `logits`.

    A recipe that does not learn from the namer has `calls` of its own, which the logits judge.
    """
    n_types = len(query.reference.sizes)
    probabilities = steps.softmax(logits[:, :n_types])
    if calls is not None:
        probabilities = with_call(probabilities, steps.top(calls), n_types)
    novelty = steps.maximum(steps.softmax(logits)[:, [n_types]], query.failed)
    depth = relative_depth(query.cells, query.counts, query.source)
    return {
        "probabilities": probabilities,
        "novelty": novelty,
        "known": 1 - novelty,
        "group": steps.top(query.nearness) @ query.groups.of_clusters,
        "shallow": (query.settings.shallow_share - depth > 0) * (not query.failed),
    }
