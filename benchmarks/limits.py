"""Time training with many types, batches, queries or references, and refusing too many.

The simulated RNA has 2,000 genes, and 20,000 cells on each side. A refusal must fit in 4 GB.
"""

from speed import QUIET, measured  # isort: skip (first, since it sets the number of threads)

import resource
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from tables import write_table

from scbridge import SCBRIDGE, InputError
from scbridge._formats.bundle import bundle

N_CELLS, N_GENES = 20_000, 2_000
#: The usual number, ten times as many, and more than the limit.
SIZES = {
    "types": (50, 500, 10_000),
    "batches": (20, 200, 10_000),
    "queries": (4, 40, 201),
    "references": (2, 20, 51),
}


def _parts(name: str, rates: np.ndarray, n: int, rng: np.random.Generator) -> dict[str, AnnData]:
    types = rng.permutation(N_CELLS) % len(rates)
    counts = [sparse.csr_matrix(rng.poisson(rates[x]), dtype="f4") for x in np.split(types, 20)]
    cells = AnnData(sparse.vstack(counts, format="csr"))
    cells.obs_names, cells.var_names = name + cells.obs_names, "Gene" + cells.var_names
    cells.obs["cell_type"] = [f"Type {k}" for k in types]
    return {f"{name}{i}": cells[i::n].copy() for i in range(n)}


def train(types: int = 20, batches: int = 1, queries: int = 1, references: int = 1) -> None:
    """Simulate, set up and train."""
    rng, shape = np.random.default_rng(0), (types, N_GENES)
    rates = np.exp(
        rng.normal(-2, 1, N_GENES) + rng.normal(0, 2, shape) * (rng.random(shape) < 0.1)
    )
    known, asked = (
        _parts("reference", rates, references, rng),
        _parts("query", rates, queries, rng),
    )
    for cells in asked.values():
        cells.obs["batch"] = (np.arange(len(cells)) % batches).astype(str)
    mdata, batch_key = bundle(known | asked), dict.fromkeys(asked, "batch")
    SCBRIDGE.setup_mudata(
        mdata, reference=[*known], query=[*asked], assay="rna", batch_key=batch_key
    )
    SCBRIDGE(mdata).train(**QUIET)


def refuse(**size: int) -> None:
    """Expect a refusal."""
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30,) * 2)
    try:
        train(**size)
    except InputError as error:
        if "the limit is" in str(error):
            return
    raise AssertionError("It was not refused for its size.")


def main() -> None:
    """Write the table."""
    rows = {}
    for what, sizes in SIZES.items():
        costs = [
            measured(partial(call, **{what: n}))
            for call, n in zip((train, train, refuse), sizes, strict=True)
        ]
        rows[what.capitalize()] = [
            f"{n:,}: {cost['seconds']:.0f} s, {cost['peak_mb'] / 1024:.1f} GB"
            for n, cost in zip(sizes, costs, strict=True)
        ]
        print(rows, flush=True)
    table = pd.DataFrame(rows, ["Usual", "Ten times that", "Refused"]).T
    write_table("limits", table.rename_axis("Number of"))


if __name__ == "__main__":
    main()
