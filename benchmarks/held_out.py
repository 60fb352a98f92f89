"""Run the default recipes and the quick peers on a study that did not guide the design.

Do not tune to these tasks. Scores go to results/held_out.csv, and the docs' table is drawn again.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import accuracy  # isort: skip (first, since it sets the number of threads)
import anndata as ad
import mudata
import scenarios as make
import summary
from data import LABELS_KEY, Task, data_folder, load
from robustness import BLOOD, CITESEQ, PROTEIN, TEASEQ
from scoring import label_scores

METHODS = ("scbridge", "gcnsc", "harmony", "harmony-variable", "logistic", "logistic-variable")
#: The protein set has only lineages.
LINEAGES = dict.fromkeys(["CD4 T", "CD8 T", "other T"], "T cell")
LINEAGES |= {"monocyte": "Myeloid", "DC": "Myeloid", "B": "B cell", "NK": "NK cell"}


def _hao(modality: str) -> ad.AnnData:
    path = data_folder() / "formats" / "h5mu" / "mudata_0.3_pbmc_mosaic.h5mu"
    cells = mudata.read_h5ad(path, modality)
    labels = cells.obs["celltype"].astype(str).replace({"Mono": "monocyte"})
    return ad.AnnData(cells.X, obs=labels.to_frame(LABELS_KEY), var=cells.var[[]])


def _as_query(name: str, modality: str, names: dict[str, str]) -> Task:
    task, cells = load(name), _hao(modality)
    query = ad.AnnData(cells.X, obs=cells.obs[[]], var=cells.var)
    assay = "protein" if modality == "adt" else "rna"
    if assay == "protein":  # Spell the antibodies as Hao's file does: "CD117(c-kit)" is "cd117".
        spelled = task.reference.var_names.str.lower().str.replace(r"\(.*", "", regex=True)
        task.reference.var_names = spelled.str.replace(r"\W", ".", regex=True)
        task.reference.var_names_make_unique()
    task = replace(task, query=query, peaks=None, truth=cells.obs[LABELS_KEY], assay=assay)
    return make.renamed(task, names)


def _as_reference(name: str) -> Task:
    return make.renamed(replace(load(name), reference=_hao("rna")), BLOOD)


TASKS: dict[str, Callable[[], Task]] = {
    "citeseq's RNA → Hao's RNA": partial(_as_query, CITESEQ, "rna", BLOOD),
    "teaseq's RNA → Hao's RNA": partial(_as_query, TEASEQ, "rna", BLOOD),
    "CITE-seq protein → Hao's protein": partial(_as_query, PROTEIN, "adt", LINEAGES),
    "Hao's RNA → 3k PBMCs": partial(_as_reference, CITESEQ),
    "Hao's RNA → bone marrow ATAC": partial(_as_reference, TEASEQ),
}


def main() -> None:
    """Run every method on every task."""
    for name, task in TASKS.items():
        for method in METHODS:
            row = {"method": method, "dataset": name, "seed": 0}
            row |= accuracy.run(accuracy.METHODS[method], task, 0, scorer=label_scores)
            print(*(f"{name}={value}" for name, value in row.items()), flush=True)
            accuracy.record(row, accuracy.RESULTS.with_name("held_out.csv"))
    summary.write_held_out()


if __name__ == "__main__":
    main()
