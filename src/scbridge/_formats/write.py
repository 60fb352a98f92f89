"""Writing an .h5mu file."""

import warnings
from pathlib import Path
from typing import Any

import anndata
import mudata
from mudata import MuData

from scbridge._checks import InputError
from scbridge._formats.storable import storable
from scbridge._hdf5 import write_hdf5

# What anndata and mudata say of names that are shared or repeated, as they may be here.
_SHARED_NAMES = r"From 0.4 .update|Cannot join columns|.*names are not unique|Duplicated .*_names"


def write_mudata(mdata: MuData, path: Path, **options: Any) -> None:
    """Write with `mudata.write_h5mu`, so that a full disk is an `OSError`."""
    with warnings.catch_warnings(), anndata.settings.override(allow_write_nullable_strings=True):
        warnings.filterwarnings("ignore", _SHARED_NAMES)
        try:
            write_hdf5(path, lambda target: mudata.write_h5mu(target, storable(mdata), **options))
        except (OSError, MemoryError):
            raise
        except Exception as error:  # the libraries raise many kinds, and anndata notes the key
            reason = " ".join([str(error), *getattr(error, "__notes__", ())])
            raise InputError(
                f"The data holds something that {path.name} cannot store ({reason}). Remove that."
            ) from error
