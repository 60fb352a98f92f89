"""A reference that needs no query."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, at_least
from scbridge._data.layout import Layout, plan_reference
from scbridge._data.log import log_choices
from scbridge._data.manager import Manager, as_mudata
from scbridge._data.options import Options
from scbridge._data.roles import find_references
from scbridge._files import saved_file, staged_file
from scbridge.reference import _schema
from scbridge.reference._names import check_names
from scbridge.reference._profiles import MAX_CELLS, MIN_MAX_CELLS, Profiles, fit_profiles

FILE_NAME = "reference.npz"


class Reference:
    """Annotated cells, reduced to what is needed to label any query, on any of their genes.

    Make one with :meth:`fit` or :meth:`load`, and pass it or its folder to either model's
    ``load_query_data``. It holds each type's mean and variance for every gene, how the genes vary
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
        return cls(layout, fit_profiles(layout, reader, max_cells, seed)[0])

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
        return (
            f"Reference of {len(self.cell_types)} types on {len(self.genes):,} features "
            f"({self._profiles.assay}), from {self.cell_types.sum():,} cells"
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
