"""Writing an .h5mu file."""

import warnings
from pathlib import Path
from typing import Any

import anndata
import h5py
import mudata
from mudata import MuData

from scbridge._checks import InputError
from scbridge._formats.storable import storable
from scbridge._hdf5 import write_hdf5

# What anndata and mudata say of names that are shared or repeated, as they may be here.
_SHARED_NAMES = r"From 0.4 .update|Cannot join columns|.*names are not unique|Duplicated .*_names"
_MATRICES = ("X", "layers", "raw", "obsp", "varm", "varp")


def _copy_matrices(source: Path, target: Any, modalities: list[str]) -> None:
    with h5py.File(source) as old, h5py.File(target, "r+") as new:
        for name in (f"mod/{modality}/{part}" for modality in modalities for part in _MATRICES):
            if name in old:
                new.pop(name, None)
                old.copy(name, new, name)


def write_mudata(mdata: MuData, path: Path, source: Path | None = None, **options: Any) -> None:
    """Write with `mudata.write_h5mu`, so that a full disk is an `OSError`.

    The matrices of backed modalities are left out, or else copied from their `source` unread.
    """

    def write(target: Any) -> None:
        mudata.write_h5mu(target, storable(mdata), **options)
        if source is not None:
            _copy_matrices(source, target, [name for name, x in mdata.mod.items() if x.isbacked])

    with warnings.catch_warnings(), anndata.settings.override(allow_write_nullable_strings=True):
        warnings.filterwarnings("ignore", _SHARED_NAMES)
        try:
            write_hdf5(path, write)
        except (OSError, MemoryError):
            raise
        except Exception as error:  # the libraries raise many kinds, and anndata notes the key
            reason = " ".join([str(error), *getattr(error, "__notes__", ())])
            raise InputError(
                f"The data holds something that {path.name} cannot store ({reason}). Remove that."
            ) from error
