"""The suite: every task, in groups, and the variations that each is also run in."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import anndata as ad
import bridges
import mudata
import pandas as pd
import variations as vary
from data import LABELS_KEY, Task, data_folder, unlabelled

#: A task has at most this many query cells, except in the variation "all cells".
MAX_CELLS = 5_000
_FILES = {
    "snare": "snare_cortex/rna",
    "snare ATAC": "snare_cortex/atac",
    "TEA-seq": "teaseq_granja/rna",
    "Granja ATAC": "teaseq_granja/atac",
    "Granja ATAC with progenitors": "teaseq_granja/atac_with_progenitors",
    "Buenrostro ATAC": "buenrostro_hspc/atac",
    "forebrain ATAC": "forebrain_atac/atac",
    "SHARE-seq ATAC": "shareseq_brain_atac/atac",
    "A549": "scicar_a549/rna",
    "A549 ATAC": "scicar_a549/atac",
    "multiome ATAC": "chromatin_small/full_width",
    "marrow ATAC": "chromatin_small/marrow",
    "H3K4me3 ChIP": "chromatin_small/chip",
    "CITE-seq": "citeseq_pbmc3k/reference",
    "3k PBMCs": "citeseq_pbmc3k/query",
    "CITE-seq protein": "protein_cite_asap/reference",
    "ASAP-seq protein": "protein_cite_asap/query",
    "CEL-seq2": "mixology_celseq2_dropseq/reference",
    "Drop-seq": "mixology_celseq2_dropseq/query",
    "Baron": "pancreas_human_mouse/reference",
    "Baron mouse": "pancreas_human_mouse/query",
    "Segerstolpe": "pancreas_labs/segerstolpe",
    "Xin": "pancreas_labs/xin",
    "Wang": "pancreas_labs/wang",
    "four technologies": "pancreas_labs/five_technologies",
    "pancreatic tumour": "pancreas_tumour/query",
    "Tasic": "interneurons_zeisel_tasic/tasic",
    "Zeisel": "interneurons_zeisel_tasic/zeisel",
    "hypothalamus": "merfish_hypothalamus/reference",
    "MERFISH": "merfish_hypothalamus/query",
    "colon tumour": "tumours/colon",
    "colon mucosa": "tumours/colon_mucosa",
    "head and neck": "tumours/head_neck",
    "lung tumour": "tumours/lung_human",
    "mouse lung tumour": "tumours/lung_mouse",
    "lung Smart-seq2": "tumours/lung_smartseq",
    "breast panel": "tumours/breast_panel",
    "melanoma panel": "tumours/melanoma_panel",
    "lung injury": "organs/lung_injury",
    "fetal liver": "organs/liver_fetal",
    "marrow": "organs/marrow",
    "sorted brain profiles": "profiles/sorted_mouse",
    "lung profiles": "profiles/lung_mouse",
    "fetal liver profiles": "profiles/liver_fetal_human",
    "mouse atlas profiles": "profiles/whole_mouse",
}
#: Studies whose values are logged, which a few of their cells may not be enough to tell.
_LOGGED = {"colon mucosa", "melanoma panel", "fetal liver", "sorted brain profiles"}
_GENOMES = {"snare ATAC": "mm10", "Granja ATAC": "hg19"}

# Each vocabulary maps patterns of a study's own names to shared ones. They are model-labelled.
Names = Mapping[str, str]
CLASSES = {
    r"E\d.*|Clau": "Excitatory",
    r"In[A-Z]": "Inhibitory",
    r"Oli[A-Z]|(Imm|M)ature oligodendrocyte": "Oligodendrocyte",
    "Ast": "Astrocyte",
    "Mic": "Microglia",
    "Endo": "Endothelial",
    "Peri": "Mural",
}
NEURONS = CLASSES | {"Excitatory|Inhibitory": "Neuron"}
MONOCYTES = {"CD1[46] monocyte|CD14 Mono|Mono": "Monocyte"}
BLOOD = MONOCYTES | {r"(CD[48] T) .*": r"\1", "DC": "Dendritic"}
T_CELLS = BLOOD | {"CD[48] T|other T": "T"}
_PROTEIN = {"CD[48] T|other T": "T cell", "Mono|DC": "Myeloid", "(B|NK)": r"\1 cell"}
_PROGENITORS = BLOOD | {"MPP": "HSC", "CMP|LMPP": "CMP/LMPP"}
LINEAGES = T_CELLS | {
    "Monocyte(/DC)?|[Mm]acrophage|Dendritic|monocyte|myeloid DC": "Myeloid",
    "([TB]) cells?": r"\1",
    "endothelial|Endothelial cells": "Endothelial",
    "CAF|stellate": "Stromal",
    "mast": "Mast",
    "AT[12]|Club|Ciliated|Basal|ductal|acinar|cancer|tuft": "Epithelial",
}
_ATLAS = {
    r"(?i)(cd[48].*|gamma.*)?\bT[ -]cell.*": "T",
    r"(?i)(pre-|pro-|marginal zone )?B[ -]cell.*": "B",
    r"(?i)NK[ -]cell.*": "NK",
    r"(?i)(?!.*plasmacytoid).*(macrophage|monocyte|dendri?tic).+": "Myeloid",
    r"(?i).*(neutrophil|granulocyte).+": "Neutrophil",
    r"(?i).*plasma cell.*": "Plasma",
    r"(?i)mast.+": "Mast",
    r"(?i).*endothelial.+": "Endothelial",
    r"(?i).*(stromal|fibroblast|smooth muscle).+": "Stromal",
    r"(?i)erythro.+": "Erythroid",
    r"(?i)astro.+": "Astrocyte",
    r"(?i).*neuron.+": "Neuron",
    r"(?i)microglia.+": "Microglia",
    r"(?i)(myelinating )?oligodendrocyte(?! precursor).+": "Oligodendrocyte",
}


def _hao(modality: str) -> ad.AnnData:
    cells = mudata.read_h5ad(data_folder() / "formats/h5mu/mudata_0.3_pbmc_mosaic.h5mu", modality)
    return ad.AnnData(cells.X, cells.obs["celltype"].to_frame(LABELS_KEY), cells.var[[]])


def read(name: str, names: Names | None = None, *, peaks: bool = False) -> ad.AnnData:
    """Read a study, or its `peaks`, under shared `names`."""
    if name.startswith("Hao"):
        cells = _hao("adt" if "protein" in name else "rna")
    else:
        stem, with_, rest = _FILES[name].partition("_with")
        cells = ad.read_h5ad(data_folder() / f"{stem}{'_peaks' * peaks}{with_}{rest}.h5ad")
    labels = cells.obs[LABELS_KEY].astype(str)
    for pattern, new in (names or {}).items():
        flags = "(?i)" * pattern.startswith("(?i)")
        labels = labels.str.replace(f"{flags}^(?:{pattern[len(flags) :]})$", new, regex=True)
    cells.obs[LABELS_KEY] = labels
    if name == "four technologies":  # The fifth is Baron's.
        return cells[cells.obs["batch"] != "indrop"].copy()
    return cells[labels != "endocrine"].copy()  # Three cells of the tumour have no single match.


def _assay(name: str) -> str:
    return "protein" if "protein" in name else "atac" if name[-4:] in ("ATAC", "ChIP") else "rna"


def pair(name: str, names: Names | None = None, *, of_peaks: bool = False) -> Task:
    """Read the task "reference → query". Mouse genes match human ones by letter case."""
    sides = name.split(" → ")
    assays = [_assay(side.removesuffix(" with progenitors")) for side in sides]
    reference, query = (
        read(side, names, peaks=of_peaks and assay == "atac")
        for side, assay in zip(sides, assays, strict=True)
    )
    peaks = unlabelled(read(sides[1], peaks=True)) if assays[1] == "atac" else None
    for part in (query, peaks if peaks is not None else query):
        part.obs_names = [f"query_{row}-1" for row in range(part.n_obs)]  # to hide any pairing
    orthologs = None
    if set(sides) == {"Baron", "Baron mouse"}:
        orthologs = pd.read_csv(data_folder() / "pancreas_human_mouse/orthologs.csv")
        orthologs = orthologs.iloc[:, [0, 1, 2] if sides[0] == "Baron" else [1, 0, 2]]
    elif "Hao protein" in sides:  # Hao's file spells "CD117(c-kit)" as "cd117".
        spelled = reference.var_names.str.lower().str.replace(r"\(.*", "", regex=True)
        reference.var_names = spelled.str.replace(r"\W", ".", regex=True)
        reference.var_names_make_unique()
    elif not of_peaks:
        for part in (reference, query):
            part.var_names = ad.utils.make_index_unique(part.var_names.str.upper())
    roles = zip(("reference", "query"), sides, strict=True)
    logged = {role: "normalized" for role, side in roles if side in _LOGGED}
    return Task(
        reference,
        unlabelled(query),
        None if of_peaks else peaks,
        query.obs[LABELS_KEY].to_numpy(str),
        *reversed(assays),
        orthologs,
        paired=sides[1] == f"{sides[0]} ATAC" and sides[0] != "marrow",
        genome=_GENOMES.get(sides[1]),
        setup={"input_scale": logged},
    )


def _of_peaks(name: str, names: Names) -> Task:
    task = pair(name.replace("peaks", "ATAC"), names, of_peaks=True)
    genes = {"annotation": data_folder() / "formats/genes/hg19.tsv.gz"}
    return replace(task, setup=genes if task.assay == "rna" else {})


def _several(name: str, names: Names) -> Task:
    """Read "first + second → query". "Baron without gamma" and "Baron's gamma" cut a study."""
    references, query = name.split(" → ")
    parts = {}
    for i, part in enumerate(references.split(" + ")):
        study, *cut = (
            part.replace("'s ", " with ").replace(" without ", " with not ").split(" with ")
        )
        cells = read(study, names)
        cells.var_names = ad.utils.make_index_unique(cells.var_names.str.upper())
        for kind in cut:
            is_kind = cells.obs[LABELS_KEY] == kind.removeprefix("not ")
            cells = cells[is_kind != kind.startswith("not ")].copy()
        parts["reference" + str(i or "")] = cells
    setup, first = {"reference": list(parts)}, parts.pop("reference")
    return replace(pair(f"{study} → {query}", names), reference=first, others=parts, setup=setup)


def _of_markers(name: str, names: Names) -> Task:
    """Read "blood markers → query". The reference has a row of zeros and ones for each type."""
    tissue, query = name.split(" markers → ")
    (path,) = (data_folder() / "markers").glob(f"{tissue}_*.csv")
    listed = pd.read_csv(path)
    table = pd.crosstab(listed["cell_type"], listed["gene"].str.upper()).astype("f4")
    table = table.rename_axis(index=None, columns=None)
    reference = ad.AnnData(table, obs=table.index.to_frame(name=LABELS_KEY))
    task = pair(f"Xin → {query}", names)
    return replace(task, reference=reference, kind="markers")


def _group(read: Callable[..., Task], tasks: Mapping[str, Names]) -> dict[str, Callable[[], Task]]:
    return {name: partial(read, name, names) for name, names in tasks.items()}


_B_PLASMA, _T_NK = {"B|Plasma": "B/plasma"}, {"T|NK": "T/NK"}
_CORE = {
    "snare → snare ATAC": {},
    "TEA-seq → Granja ATAC": {},
    "TEA-seq → Granja ATAC with progenitors": {},
    "3k PBMCs → Granja ATAC": BLOOD,
    "snare → forebrain ATAC": CLASSES,
    "snare → SHARE-seq ATAC": CLASSES,
    "A549 → A549 ATAC": {},
    "3k PBMCs → multiome ATAC": {},
    "3k PBMCs → marrow ATAC": MONOCYTES,
    "TEA-seq → H3K4me3 ChIP": T_CELLS,
    "sorted brain profiles → forebrain ATAC": NEURONS,
    "Baron → Baron mouse": {},
    "CITE-seq → 3k PBMCs": {},
    "CITE-seq protein → ASAP-seq protein": {},
    "CEL-seq2 → Drop-seq": {},
    **{f"Baron → {query}": {} for query in ("Segerstolpe", "Xin", "Wang", "pancreatic tumour")},
    "Xin → Wang": {},
    "Tasic → Zeisel": {},
    "Zeisel → Tasic": {},
    "hypothalamus → MERFISH": {},
    "colon tumour → lung tumour": {},
    "head and neck → colon tumour": {},
    "colon tumour → colon mucosa": _B_PLASMA,
    "lung tumour → mouse lung tumour": {},
    "lung tumour → breast panel": _T_NK,
    "3k PBMCs → lung Smart-seq2": MONOCYTES,
    "lung profiles → lung injury": {},
    "fetal liver profiles → fetal liver": {},
}
_HAO = {
    "CITE-seq → Hao": BLOOD,
    "TEA-seq → Hao": BLOOD,
    "CITE-seq protein → Hao protein": _PROTEIN,
    "Hao → 3k PBMCs": BLOOD,
    "Hao → Granja ATAC": BLOOD,
}
_FURTHER = {
    "CITE-seq → Granja ATAC": BLOOD,
    "marrow → Granja ATAC": BLOOD,
    "hypothalamus → snare ATAC": CLASSES,
    "sorted brain profiles → snare ATAC": NEURONS,
    "sorted brain profiles → SHARE-seq ATAC": NEURONS,
    "mouse atlas profiles → forebrain ATAC": _ATLAS | NEURONS,
    "Granja ATAC → 3k PBMCs": BLOOD,
    "forebrain ATAC → snare ATAC": CLASSES,
    "TEA-seq → 3k PBMCs": BLOOD,
    "3k PBMCs → CITE-seq": {},
    "3k PBMCs → marrow": MONOCYTES,
    "marrow → TEA-seq": BLOOD,
    "3k PBMCs → mouse lung tumour": T_CELLS,
    "ASAP-seq protein → CITE-seq protein": {},
    "Baron mouse → Baron": {},
    "Baron → four technologies": {},
    "Segerstolpe → Baron": {},
    "Wang → Baron mouse": {},
    "Xin → Segerstolpe": {},
    "MERFISH → hypothalamus": {},
    "snare → MERFISH": CLASSES,
    "sorted brain profiles → snare": NEURONS,
    "sorted brain profiles → MERFISH": NEURONS,
    "lung tumour → colon tumour": {},
    "lung tumour → head and neck": {},
    "lung tumour → pancreatic tumour": LINEAGES,
    "lung tumour → marrow": LINEAGES,
    "colon tumour → melanoma panel": LINEAGES,
    "colon tumour → breast panel": {"T": "T/NK"},
    "colon mucosa → lung tumour": _B_PLASMA,
    "head and neck → lung Smart-seq2": LINEAGES,
    "head and neck → pancreatic tumour": LINEAGES,
    "mouse lung tumour → lung tumour": {},
    "lung profiles → mouse lung tumour": {},
    "lung profiles → lung tumour": LINEAGES,
    "mouse atlas profiles → mouse lung tumour": _ATLAS,
}
_WRONG_TISSUE = [
    *("snare → 3k PBMCs", "CITE-seq → Baron mouse", "snare → Granja ATAC", "TEA-seq → snare ATAC"),
    *("Baron → Granja ATAC", "TEA-seq → Tasic", "Tasic → pancreatic tumour", "Xin → snare"),
    *("CITE-seq → forebrain ATAC", "TEA-seq → A549 ATAC", "Baron → snare ATAC"),
]
_PEAKS = {
    "snare peaks → forebrain peaks": CLASSES,
    "forebrain peaks → snare peaks": CLASSES,
    "forebrain peaks → SHARE-seq peaks": CLASSES,
    "Granja peaks with progenitors → Buenrostro peaks": _PROGENITORS,
    "Granja peaks with progenitors → 3k PBMCs": _PROGENITORS,
}
_SEVERAL = {
    "Baron + Xin → Segerstolpe": {},
    "Segerstolpe + Wang → Baron": {},
    "Baron without gamma + Segerstolpe without delta → Xin": {},
    "Baron without gamma + Wang without gamma + Xin's gamma → Segerstolpe": {},
    "CITE-seq + TEA-seq → 3k PBMCs": BLOOD,
    "CITE-seq + TEA-seq → Granja ATAC": BLOOD,
}
_MARKERS = {
    f"{tissue} markers → {query}": names
    for tissue, names, queries in [
        ("blood", BLOOD, "3k PBMCs, CITE-seq, TEA-seq, Hao, marrow, Granja ATAC, multiome ATAC"),
        ("brain", CLASSES, "snare, hypothalamus, MERFISH"),
        ("brain", CLASSES, "snare ATAC, forebrain ATAC, SHARE-seq ATAC"),
        ("pancreas", {}, "Baron, Baron mouse, Segerstolpe, Xin, Wang, four technologies"),
        ("pancreas", {}, "pancreatic tumour"),
        ("tumour", {}, "colon tumour, colon mucosa, lung tumour, mouse lung tumour"),
        ("tumour", {}, "breast panel"),
        ("tumour", LINEAGES, "head and neck, lung Smart-seq2"),
    ]
    for query in queries.split(", ")
}
GROUPS: dict[str, dict[str, Callable[[], Task]]] = {
    "core": _group(pair, _CORE),
    "Hao": _group(pair, _HAO),
    "further": _group(pair, _FURTHER),
    "wrong tissue": _group(pair, dict.fromkeys(_WRONG_TISSUE, {})),  # noqa: RUF024
    "peaks": _group(_of_peaks, _PEAKS),
    "several": _group(_several, _SEVERAL),
    "markers": _group(_of_markers, _MARKERS),
    "bridge": bridges.tasks(pair),
}
GROUP_OF = {name: group for group, tasks in GROUPS.items() for name in tasks}

SNARE, TEASEQ = "snare → snare ATAC", "TEA-seq → Granja ATAC"
PANCREAS, CITESEQ = "Baron → Baron mouse", "CITE-seq → 3k PBMCs"
PROTEIN, MERFISH = "CITE-seq protein → ASAP-seq protein", "hypothalamus → MERFISH"
#: The tasks whose counts are raw on both sides, and that are large enough to vary in any way.
LARGE = (SNARE, TEASEQ, PANCREAS, CITESEQ, PROTEIN)


def _of_common_type(
    change: Callable[[Task, list[str]], Task], task: Task, seed: int
) -> Task | None:
    """Apply a change to one common type, if there is one and the reference has two others."""
    types = vary.common_type(task, seed)
    return change(task, types) if types and len(set(task.labels)) > 2 else None


class Variation(NamedTuple):
    """A change, given a task and a seed, and the tasks that it applies to."""

    change: Callable[[Task, int], Task | None]
    tasks: tuple[str, ...] = tuple(_CORE)


VARIATIONS = {
    "whole": Variation(lambda task, _: task, tuple(GROUP_OF)),
    "all cells": Variation(lambda task, _: task, (*LARGE, MERFISH)),
    "sorted": Variation(partial(_of_common_type, vary.only_types)),
    "type missing": Variation(partial(_of_common_type, vary.missing_types)),
    "80% missing": Variation(partial(_of_common_type, vary.dominated)),
    "all missing": Variation(partial(_of_common_type, vary.only_missing_types)),
    "reweighted": Variation(vary.reweighted),
    "300 cells": Variation(lambda task, seed: vary.at_most(task, 300, seed), (*LARGE, MERFISH)),
    "bulk reference": Variation(lambda task, _: vary.bulk_reference(task)),
    "a third of the counts": Variation(lambda task, _: vary.thinned(task, 1 / 3), LARGE),
    "a fifth mislabelled": Variation(lambda task, _: vary.shuffled_labels(task, 0.2), LARGE),
    "six samples": Variation(lambda task, _: vary.six_samples(task), LARGE),
    "5% given labels": Variation(lambda task, _: vary.with_given_labels(task, 0.05), LARGE),
    "random subtypes": Variation(lambda task, _: vary.random_subtypes(task), LARGE),
    "genes shuffled": Variation(
        lambda task, _: vary.shuffled_genes(task), (SNARE, TEASEQ, CITESEQ)
    ),
    "no peaks": Variation(lambda task, _: replace(task, peaks=None), (SNARE, TEASEQ)),
    "empty droplets": Variation(lambda task, _: vary.with_droplets(task), (PANCREAS, CITESEQ)),
    "100 genes": Variation(lambda task, _: vary.panel(task, 100), (CITESEQ, "Tasic → Zeisel")),
}


@lru_cache(2)
def task_named(name: str) -> Task:
    """Read a task whole."""
    return GROUPS[GROUP_OF[name]][name]()


class Trial(NamedTuple):
    """One task in one variation. The seed draws the variation, and seeds the method."""

    task: str
    variation: str
    seed: int

    def read(self) -> Task | None:
        """Give the data, or None if the task cannot be varied in this way."""
        task = task_named(self.task)
        if self.variation != "all cells" and GROUP_OF[self.task] != "bridge":
            task = vary.at_most(task, MAX_CELLS, self.seed)
        return VARIATIONS[self.variation].change(task, self.seed)


def trials(seeds: list[int]) -> Iterator[Trial]:
    """List the suite, with the trials of one task together."""
    for task in GROUP_OF:
        for name, variation in VARIATIONS.items():
            if task in variation.tasks:
                yield from (Trial(task, name, seed) for seed in seeds)
