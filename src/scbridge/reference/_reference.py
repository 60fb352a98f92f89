"""A reference that needs no query."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, at_least, show
from scbridge._data import logger
from scbridge._data.columns import as_text, renamed, unlabelled_names
from scbridge._data.genes import Genes, are_mitochondrial, feature_names
from scbridge._data.labels import find_labels
from scbridge._data.layout import Layout, Source
from scbridge._data.log import log_choices
from scbridge._data.manager import Manager, as_mudata
from scbridge._data.options import Options
from scbridge._data.planning import plan_reference
from scbridge._data.roles import find_references
from scbridge._files import saved_file, staged_file
from scbridge._formats.bundle import bundle
from scbridge._formats.signatures import MarkerList, read_signatures
from scbridge._matrices.matrix import SCALES
from scbridge.reference import _schema
from scbridge.reference._names import check_names
from scbridge.reference._normalize import TOTAL
from scbridge.reference._profiles import (
    MAX_CELLS,
    MIN_MAX_CELLS,
    Profiles,
    fit_profiles,
    profiles_of_rows,
)
from scbridge.reference._tables import read_profiles

FILE_NAME = "reference.npz"


def _about(**given: str | None) -> dict[str, str]:
    return {name: str(value) for name, value in given.items() if value}


class Reference:
    """Annotated cells, reduced to what is needed to label any query, on any of their genes.

    Make one with :meth:`fit`, :meth:`from_markers`, :meth:`from_profiles` or :meth:`load`, and
    pass it or its folder to either model's ``load_query_data``.

    It holds each type's mean and variance for every gene, how the genes vary
    together, and the coordinates of up to 10,000 cells. It holds no counts and no barcodes.

    Examples
    --------
    >>> import scbridge
    >>> mdata = scbridge.datasets.simulate()
    >>> reference = scbridge.Reference.fit(mdata["rna"])
    >>> model = scbridge.SCBRIDGE.load_query_data(mdata["atac"], reference, assay="atac")
    >>> model.train()
    """

    def __init__(self, layout: Layout, profiles: Profiles) -> None:
        self._layout, self._profiles = layout, profiles

    @classmethod
    def fit(
        cls,
        adata: AnnData | MuData,
        labels_key: str | Sequence[str] | Mapping[str, str | Sequence[str]] = "cell_type",
        *,
        reference: str | Sequence[str] | None = None,
        rename_labels: Mapping[str, Any] | pd.DataFrame | str | Path | None = None,
        assay: str | Mapping[str, str] | None = None,
        layer: str | Mapping[str, str] | None = None,
        input_scale: str | Mapping[str, str] | None = None,
        batch_key: str | Mapping[str, str] | None = None,
        unlabeled_category: str | Sequence[str] = "Unknown",
        max_cells: int = MAX_CELLS,
        seed: int = 0,
        name: str | None = None,
        species: str | None = None,
        citation: str | None = None,
    ) -> Self:
        """Fit to annotated cells, which are left as they are.

        Parameters
        ----------
        adata
            The cells, with genes, proteins or peaks, in memory or backed. In a MuData, `reference`
            names their modality, or several.
        labels_key, reference, rename_labels, assay, layer, input_scale, batch_key
            As in ``setup_mudata``.
        unlabeled_category
            As in ``setup_mudata``.
        max_cells
            The most cells to read. Large types are sampled, and small ones are kept whole.
        seed
            Fixes that sample.
        name, species, citation
            What the reference is, for the report's methods paragraph.
        """
        max_cells = at_least(max_cells, MIN_MAX_CELLS, "max_cells")
        mdata = as_mudata(adata, reference if isinstance(reference, str) else "reference")
        options = Options(assay=assay, layer=layer, input_scale=input_scale, batch_key=batch_key)
        options.check(mdata)
        options.narrow(mdata, names := find_references(mdata, reference), [])
        layout = plan_reference(
            mdata,
            options,
            names,
            labels_key=labels_key,
            unlabeled_category=unlabeled_category,
            rename_labels=rename_labels,
        )
        manager = Manager.of(layout, [layout.reference])
        reader = manager.reader(layout.reference, mdata)
        reader.check()
        log_choices(layout, [manager.reader(source, mdata) for source in layout.references])
        check_names(layout, reader)
        layout.about = _about(name=name, species=species, citation=citation)
        return cls(layout, fit_profiles(layout, reader, max_cells, seed)[0])

    @classmethod
    def _of_rows(cls, rows: pd.DataFrame, scale: str, about: dict[str, str]) -> Self:
        """Fit to normalised rows of genes, which are indexed by their types."""
        sizes = (rows != 0).sum(axis=1).groupby(level=0, sort=False).max()
        alike = sizes.index.str.casefold().str.replace(r"[\s._]", "", regex=True)
        if len(sizes) < 2 or alike.has_duplicates:
            twins = sizes.index[alike.duplicated(keep=False) | (len(sizes) < 2)]
            raise InputError(
                f"A reference needs at least two types, each under one spelling, and the table "
                f"has {show(twins)}. Add types, or respell them."
            )
        listed = (f"{name} ({n:,})" for name, n in sizes.items())
        logger.info(f"The types, with their numbers of genes, are {show(listed, 50)}.")
        cells = AnnData(obs=pd.DataFrame({"cell_type": list(rows.index)}).rename(index=str))
        unlabelled = unlabelled_names("Unknown")
        mdata = bundle({"reference": cells})
        classes, _, renames = find_labels(mdata, ["reference"], "cell_type", None, unlabelled)
        labels = pd.Index(classes.finest).get_indexer(
            renamed(as_text(cells.obs["cell_type"]), renames[0])
        )
        genes, gene_map = Genes.of_reference(rows.T[[]], "reference")
        values = rows.to_numpy(np.float32) @ gene_map.matrix(
            feature_names(rows.T, "reference"), len(genes.names)
        )
        source = Source("reference", "rna", None, "", scale, gene_map, None, None)
        layout = Layout(source, [], genes, classes, unlabelled, about)
        return cls(layout, profiles_of_rows(layout, values[labels >= 0], labels[labels >= 0]))

    @classmethod
    def from_markers(
        cls,
        markers: MarkerList,
        *,
        name: str | None = None,
        species: str | None = None,
        citation: str | None = None,
    ) -> Self:
        """Make a reference of each type's marker genes.

        Parameters
        ----------
        markers
            A mapping from types to genes, or a table or a CSV, TSV or xlsx file. A table has the
            columns ``cell_type`` and ``gene``, or a column for each type. A gene that a type lacks
            ends in a minus, as in ``"CD8A-"``. Of the tables of Seurat's ``FindAllMarkers`` and
            scanpy's ``rank_genes_groups_df``, each type's best 30 genes are taken.
        name, species, citation
            What the reference is, for the report's methods paragraph.
        """
        table = read_signatures(markers)
        if len(bare := table.index[~(table > 0).any(axis=1)]):
            raise InputError(f"{show(bare)} has no positive marker. Add one, or leave it out.")
        if len(same := table.index[table.duplicated(keep=False)]):
            raise InputError(
                f"{show(same)} have the same markers. List only each type's own, or give "
                "genes × types levels to `Reference.from_profiles`."
            )
        about = _about(kind="markers", name=name, species=species, citation=citation)
        return cls._of_rows(table, "normalized", about)

    @classmethod
    def from_profiles(
        cls,
        table: pd.DataFrame | str | Path,
        *,
        labels: Mapping[str, str] | None = None,
        input_scale: str | None = None,
        name: str | None = None,
        species: str | None = None,
        citation: str | None = None,
    ) -> Self:
        """Make a reference of each type's mean expression, from bulk samples or pooled cells.

        Parameters
        ----------
        table
            Genes × types or types × genes, as counts, TPM or their logarithms, in a table or a
            CSV, TSV or xlsx file.
        labels
            The type of each profile that is not named by its type alone. By default, replicates
            are told by names such as ``"B_rep1"``, or ``"B_1"`` if every type has several.
        input_scale
            ``"normalized"`` if the values are logged and ``"counts"`` if not. By default, they
            decide.
        name, species, citation
            What the reference is, for the report's methods paragraph.
        """
        if input_scale not in (None, *SCALES):
            raise InputError(f"`input_scale` is {input_scale!r}. Choose from {show(SCALES)}.")
        levels = read_profiles(table, labels, input_scale)
        totals = levels.loc[:, ~are_mitochondrial(levels.columns)].sum(axis=1).to_numpy()
        about = _about(kind="profiles", name=name, species=species, citation=citation)
        return cls._of_rows(cast(Any, np.log1p(levels * TOTAL / totals[:, None])), "counts", about)

    @property
    def kind(self) -> str:
        """What it was made from: ``"cells"``, ``"markers"`` or ``"profiles"``."""
        return self._layout.about.get("kind", "cells")

    @property
    def name(self) -> str | None:
        """Its name, if it was given one."""
        return self._layout.about.get("name")

    @property
    def species(self) -> str | None:
        """Its species, if that was given."""
        return self._layout.about.get("species")

    @property
    def citation(self) -> str | None:
        """The work to cite for it, if that was given."""
        return self._layout.about.get("citation")

    @property
    def genes(self) -> list[str]:
        """Every gene, protein or peak of the annotated cells."""
        return list(self._layout.genes.names)

    @property
    def cell_types(self) -> pd.Series:
        """The number of cells of each type that were read."""
        sizes = self._profiles.sizes.astype(int)
        return pd.Series(sizes, index=self._layout.classes.finest, name="cells")

    def __repr__(self) -> str:
        source = "markers" if self.kind == "markers" else f"{self.cell_types.sum():,} {self.kind}"
        return (
            f"Reference of {len(self.cell_types)} types on {len(self.genes):,} features "
            f"({self._profiles.assay}), from {source}"
        )

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write ``reference.npz`` into a folder, whole or not at all.

        Parameters
        ----------
        folder
            Other files in it are left alone.
        overwrite
            Whether to replace a reference that is already there.
        """
        path = saved_file(folder, FILE_NAME)
        if path.parent.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the reference.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Pass `overwrite=True`, or choose another folder.")
        header, arrays = _schema.to_plain(self._layout, self._profiles)
        text = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
        with staged_file(path) as scratch:
            np.savez_compressed(scratch, header=text, **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read the folder that :meth:`save` wrote, or its file. Nothing in it is executed."""
        path = saved_file(folder, FILE_NAME)
        if not path.is_file():
            raise InputError(
                f"There is no reference at {path}. Pass the folder that `save` wrote."
            )
        try:
            with path.open("rb") as file:
                arrays = dict(np.load(file, allow_pickle=False))
            header = json.loads(arrays["header"].tobytes())
            _schema.check_version(header["format_version"], path)
            return cls(*_schema.from_plain(header, arrays))
        except (InputError, MemoryError, PermissionError):
            raise
        except Exception as error:  # a damaged archive gives a dozen kinds
            raise InputError(
                f"{path} is damaged, or is not a reference that scbridge wrote. Nothing in it was "
                "run. Copy or save it again."
            ) from error
