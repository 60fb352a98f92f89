"""Setting up a MuData for a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from mudata import MuData

from scbridge._checks import InputError
from scbridge._data.manager import make_actual, plain_arguments
from scbridge._data.options import Options
from scbridge._data.planning import plan_layout
from scbridge.base._keywords import refuse
from scbridge.base._state import ModelState, register
from scbridge.reference._names import check_names

Name: TypeAlias = str | Mapping[str, str] | None
Table: TypeAlias = str | Path | pd.DataFrame | Mapping[str, str | Path | pd.DataFrame] | None


class SetupMixin(ModelState):
    """Checks and registers the data."""

    @classmethod
    def setup_mudata(
        cls,
        mdata: MuData,
        *,
        labels_key: str | Sequence[str] | Mapping[str, str | Sequence[str]] = "cell_type",
        reference: str | Sequence[str] | None = None,
        rename_labels: Mapping[str, Any] | pd.DataFrame | str | Path | None = None,
        query: str | Sequence[str] | None = None,
        peaks: Name | bool = None,
        structure_key: Name = None,
        annotation: Table = None,
        query_labels_key: Name = None,
        assay: Name = None,
        layer: Name = None,
        input_scale: Name = None,
        batch_key: Name = None,
        unlabeled_category: str | Sequence[str] = "Unknown",
        orthologs: Table = None,
        paired: Name = None,
        **unsupported: Any,
    ) -> None:
        """Check a MuData, choose what to read from it, and log the choices.

        A keyword that describes a modality takes one value, or a mapping from modality to value.
        One column or layer name applies to the modalities that have it.

        Parameters
        ----------
        mdata
            The labelled reference and the queries, as modalities. Their cells need not be paired.
        labels_key
            The reference's label column, or nested columns from coarse to fine. A column is
            looked up in the modality, then in ``mdata.obs`` as ``key`` or ``modality:key``.
            Several references may each be mapped to their own.
        reference
            The labelled modality, or several, each with its own genes and types. By default
            ``"reference"`` or ``"rna"``. It may hold peaks.
        rename_labels
            New names for the references' labels: a mapping, or a table of old and new names. To
            rename in one reference only, nest the mapping under its name, or give the table a
            first column that holds it.
        query
            The modalities to label. By default the one other modality that is not peaks or, for
            a reference of peaks, the one that is.
        peaks
            The modality with an ATAC query's peaks, or False to use none. By default the one
            modality of intervals that has the query's cells.
        structure_key
            An ``obsm`` entry of the query, such as a PEAKVI latent, to use instead of its peaks.
        annotation
            Gene coordinates, where one side holds peaks and the other genes. By default the gene
            bodies and strands in that other side's ``var``.
        query_labels_key
            A column with the known labels of some query cells. No other query label is read. A
            label may name a new type, which the ``"Unknown"`` cells near it then take.
        assay
            ``"rna"``, ``"atac"`` or ``"protein"``. By default told from each modality's features,
            values and name. A single ``"atac"`` describes the queries only.
        layer
            The layer to read, or ``"X"`` or ``"raw"``. By default wherever the counts are.
        input_scale
            ``"counts"``, or ``"normalized"`` for values that have been logged.
            By default told from the values.
        batch_key
            A column of samples or donors. Their technical offsets are removed, and their
            differences in composition are kept.
        unlabeled_category
            Labels that mean "no label", in any letter case. "Unknown", "None" and missing labels
            always do.
        orthologs
            Gene pairs between species: a table with the reference's names first, or a BioMart
            export.
        paired
            For a query of which some or all nuclei also have RNA, the modality with that RNA, as
            in ``{"atac": "multiome_rna"}``. It may be the reference. Cells are matched by name.
        """
        refuse(unsupported, "setup_mudata")
        options = Options(
            peaks,
            structure_key,
            annotation,
            query_labels_key,
            assay,
            layer,
            input_scale,
            batch_key,
            orthologs,
            paired,
        )
        roles = {
            "labels_key": labels_key,
            "reference": reference,
            "rename_labels": rename_labels,
            "query": query,
            "unlabeled_category": unlabeled_category,
        }
        arguments = plain_arguments(roles | vars(options))
        make_actual(mdata)
        layout = plan_layout(mdata, options, **roles)  # type: ignore[arg-type]
        manager = register(
            mdata, layout, layout.references + layout.queries, cls.__name__, arguments
        )
        check_names(layout, manager.reader(layout.reference))
        manager.keep_in(cls._setup_adata_manager_store)

    @classmethod
    def setup_anndata(cls, *args: Any, **kwargs: Any) -> None:
        """Refuse, since the reference and the query are separate modalities."""
        raise InputError(
            "This model reads a MuData: build `mudata.MuData({'rna': reference, 'atac': query})` "
            f"and call `{cls.__name__}.setup_mudata`."
        )
