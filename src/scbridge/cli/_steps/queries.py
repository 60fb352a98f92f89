"""Reading the queries. Whatever can be checked is checked before any fragment is counted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge import io, pp
from scbridge._checks import InputError, show
from scbridge._data.assays import hinted_assay, holds_peaks, require_assay
from scbridge._data.roles import find_peaks
from scbridge._formats.text import existing, read_rows
from scbridge.cli._options import Settings
from scbridge.cli._steps.inputs import Input, holds_fragments, is_folder
from scbridge.cli._steps.parts import Part, assay_of, take
from scbridge.cli._steps.reference import Reference

_BED = {".bed", ".narrowpeak", ".broadpeak"}


@dataclass
class Pending:
    """An input that is opened, but whose fragments are not counted yet."""

    #: Its queries. Those that are not read yet have only the columns that they will get.
    preview: list[Part]
    finish: Callable[[], list[Part]]


@dataclass
class QueryReader:
    """Opens one input that holds queries."""

    source: Input
    settings: Settings
    references: list[Reference]
    #: The assay of a matrix that shows no sign of its own.
    usual: str = "rna"
    #: Whether the reference holds peaks, so that a query's own are needed and its genes are not.
    of_peaks: bool = False

    def open(self) -> Pending:
        """Read and check what is quick to read."""
        given = self.source.option("paired")
        pending = self._open()
        is_own = self._pairs_itself or any(part.rna is not None for part in pending.preview)
        if given is None or is_own:
            return pending
        rna = self._read_rna(given)
        return Pending(pending.preview, lambda: [replace(p, rna=rna) for p in pending.finish()])

    def _read_rna(self, given: str) -> AnnData:
        """Read the file that `--paired` names, unless it is a reference."""
        path = existing(given).resolve()
        held = [r.adata for r in self.references if r.source.paths[0].resolve() == path]
        data = held[0] if held else io.read(path, backed=self.settings.backed)
        if not isinstance(data, MuData):
            return data
        if len(found := [n for n in data.mod if hinted_assay(data[n], n) == "rna"]) != 1:
            raise InputError(
                f"--paired needs one matrix of RNA, but {given} has {show(data.mod)}. Give a "
                "file with the RNA alone."
            )
        return data[found[0]]

    @property
    def _pairs_itself(self) -> bool:
        """Whether any RNA beside its ATAC is to be used unasked, as that of Cell Ranger ARC is."""
        settings, source = self.settings, self.source
        is_query = "rna" in (settings.query or ()) or source.option("assay") == "rna"
        has_genes = not self.of_peaks or source.option("annotation")
        declined = settings.unpaired or source.option("paired") not in (None, "rna") or is_query
        return bool(source.is_from_cell_ranger and has_genes and not declined)

    def _partner(self, data: AnnData | MuData) -> str | None:
        """Name the modality of a file that holds the RNA of its other modality's nuclei."""
        if not isinstance(data, MuData):
            return None
        if self._pairs_itself and {"rna", "atac"} <= set(data.mod):
            return "rna"
        return given if (given := self.source.option("paired")) in data.mod else None

    def _open(self) -> Pending:
        source, path = self.source, self.source.paths[0]
        if labels := source.option("query_labels"):
            read_rows(labels)
        if holds_fragments(path):
            return self._open_fragments(path)
        if source.option("barcodes"):
            raise InputError(
                f"--barcodes chooses cells from fragments, but {source} has a matrix."
            )
        if same := [reference for reference in self.references if reference.source is source]:
            data = same[0].data
            if isinstance(data, AnnData):
                raise InputError(f"{path} is both the reference and a query. Give another query.")
        else:
            data = io.read(path, backed=self.settings.backed)
        chosen = self._choose(data) if isinstance(data, MuData) else {"": data}
        counted = io.find_fragments(path) if is_folder(path) else None
        if len(source.paths) > 1 or (counted and any(map(holds_peaks, chosen.values()))):
            return self._open_study(chosen)
        parts = [self._part(data, modality) for modality in chosen]
        return Pending(parts, lambda: parts)

    def _name(self, modality: str) -> str:
        return f"{self.source.name}_{modality}" if modality else self.source.name

    def _preview(self, modality: str, columns: list[str]) -> Part:
        obs = pd.DataFrame(0, index=["cell"], columns=columns)
        return Part(self._name(modality), self.source, AnnData(obs=obs), self.usual)

    def _choose(self, data: MuData) -> dict[str, AnnData]:
        """Choose among the modalities of a file."""
        taken = [r.modality for r in self.references if r.data is data] + [self._partner(data)]
        others = [name for name in data.mod if name not in taken]
        assays = {name: hinted_assay(data[name], name) or "rna" for name in others}
        if self.settings.query:
            chosen = [name for name in others if name in self.settings.query]
        else:
            # Peaks beside gene activity are its structure, not a query of their own.
            activity = any(assays[n] == "atac" and not holds_peaks(data[n], n) for n in others)
            chosen = [name for name in others if not (activity and holds_peaks(data[name], name))]
            stated = [name for name in chosen if assays[name] == self.source.option("assay")]
            chosen = found if len(found := stated or chosen) == 1 else []
        if not chosen:
            raise InputError(
                f"Cannot tell which modality of {self.source} to label. Set --query to one or "
                f"more of {show(others)}."
            )
        return {name: data[name] for name in chosen}

    def _part(self, data: AnnData | MuData, modality: str) -> Part:
        source, given = self.source, self.source.option("peaks")
        adata, peaks, assay = data, None, source.option("assay")
        if isinstance(data, MuData):
            keys = [source.option("batch_key"), source.option("query_labels_key")]
            adata = take(data, modality, [*keys, self.settings.compare])
            own = holds_peaks(adata, modality, assay)
            if not own and not self.settings.no_peaks and given in (None, *data.mod):
                found = find_peaks(data, modality, list(data.mod), given, assay)
                peaks, given = data[found] if found else None, None
        elif given:
            assay = assay or "atac"
        if given:
            if holds_peaks(adata):
                raise InputError(f"{source} holds peaks itself. Leave out --peaks.")
            peaks = self._read_peaks(given)
        part = self._described(adata, modality, peaks, assay)
        if part.assay != "rna" and (partner := self._partner(data)):
            part.rna = take(data, partner, [source.option("batch_key")])
        return part

    def _described(
        self, adata: AnnData, modality: str, peaks: AnnData | None, assay: str | None
    ) -> Part:
        source, name = self.source, self._name(modality)
        if self.of_peaks and peaks is not None:  # they are matched themselves, not their genes
            for column in adata.obs.columns.difference(peaks.obs.columns):
                peaks.obs[column] = adata.obs[column]
            return Part(name, source, peaks, "atac")
        context = {"with_peaks": peaks is not None, "usual": self.usual}
        assay = assay or assay_of(source, adata, modality, source.name, **context)
        return Part(name, source, adata, require_assay(assay, name), peaks)

    def _read_peaks(self, path: str) -> AnnData:
        data = io.read(path, backed=self.settings.backed)
        matrices = data.mod.values() if isinstance(data, MuData) else [data]
        if len(found := list(filter(holds_peaks, matrices))) != 1:
            raise InputError(
                f"--peaks needs one matrix of peaks, named like 'chr1:100-200', but {path} has "
                f"{len(found)}. Give the peak matrix of the cells in {self.source}."
            )
        return found[0]

    def _annotation(self) -> pd.DataFrame | None:
        """Give the genes to count on, if any, having checked that the reference shares them."""
        if self.of_peaks:
            return None
        bodies = (found for r in self.references if (found := r.gene_bodies()) is not None)
        if path := self.source.option("annotation"):
            genes = io.read_annotation(path)
        elif (genes := next(bodies, None)) is None:
            raise InputError(
                f"Gene activity for {self.source} needs gene coordinates. Pass --annotation with "
                "a GTF, GFF3 or BED file of the genome that the reads were aligned to."
            )
        if self.references:
            orthologs = self.source.option("orthologs")
            self.references[0].check_annotation(genes, self.source.name, orthologs)
        return genes

    def _open_fragments(self, path: Path) -> Pending:
        options: dict[str, Any] = {"annotation": self._annotation()}
        if peaks := self.source.option("peaks"):
            if _BED & {suffix.lower() for suffix in Path(peaks).suffixes}:
                options["peaks"] = peaks
            else:
                matrix = self._read_peaks(peaks)
                options |= {"peaks": matrix.var_names, "barcodes": matrix.obs_names}
        elif self.of_peaks:
            raise InputError(
                f"A reference of peaks is matched to the query's own, and {path} holds fragments. "
                "Pass --peaks with the peaks that were called on them."
            )
        if barcodes := self.source.option("barcodes"):
            options["barcodes"] = io.read_barcodes(barcodes)
        if self.settings.no_peaks:
            options["tile_size"] = None
        if self.settings.min_fragments is not None:
            options["min_fragments"] = self.settings.min_fragments

        def count() -> list[Part]:
            counts = pp.count_fragments(path, **options)
            return [
                self._described(
                    counts["peaks" if self.of_peaks else "atac"], "", counts.get("peaks"), "atac"
                )
            ]

        return Pending([self._preview("", ["n_fragments"])], count)

    def _open_study(self, first: dict[str, AnnData]) -> Pending:
        """Prepare to read folders, of which `first` holds the first one's chosen modalities."""
        if self.source.option("peaks"):
            raise InputError(
                f"The peaks of {self.source} come from its folders. Leave out --peaks."
            )
        kinds = {
            modality: modality or hinted_assay(adata, "") or "rna"
            for modality, adata in first.items()
        }
        annotation = self._annotation() if "atac" in kinds.values() else None
        preview = [self._preview(modality, ["sample", "barcode"]) for modality in kinds]
        return Pending(preview, partial(self._read_study, kinds, annotation))

    def _read_study(self, kinds: dict[str, str], annotation: pd.DataFrame | None) -> list[Part]:
        wanted = ["peaks" if kind == "atac" else kind for kind in kinds.values()]
        paired, parts = self._pairs_itself and "peaks" in wanted, []
        study = io.read_study(self.source.paths, annotation, modalities=wanted, paired=paired)
        for modality, kind in kinds.items():
            adata = study["peaks" if kind == "atac" and self.of_peaks else kind]
            peaks = study["peaks"] if kind == "atac" and not self.settings.no_peaks else None
            assay = self.source.option("assay") or hinted_assay(adata, kind)
            parts.append(self._described(adata, modality, peaks, assay))
            if paired and kind == "atac":
                parts[-1].rna = study.mod.get("rna")
        return parts
