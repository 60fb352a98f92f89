"""Reading and writing ``model.pt``, which holds only tensors and plain values."""

import pickle
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import torch

from scbridge._checks import InputError
from scbridge._saved import format_1, schema
from scbridge._saved.plain import to_arrays, to_tensors
from scbridge._saved.run import Run
from scbridge.reference._schema import check_version


def write_run(path: Path, run: Run, *, with_data: bool, **save_kwargs: Any) -> None:
    """Write a model. `with_data` notes that its MuData lies beside it."""
    content = to_tensors(schema.to_plain(run) | {"with_data": with_data})
    stored = BytesIO()  # PyTorch would turn the OSError of a full disk into a RuntimeError
    torch.save(content, stored, **save_kwargs)
    path.write_bytes(stored.getbuffer())


def _read_content(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Pass the folder that `save` wrote.")
    try:
        with ZipFile(path) as archive:  # PyTorch does not look at the checksums
            if archive.testzip() is not None:
                raise BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds something other than tensors and plain values, so scbridge did not "
            "write it. It was refused, and nothing in it was run."
        ) from error
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # a damaged archive gives a dozen kinds
        raise InputError(
            f"{path} is damaged or incomplete. Copy or save the model again."
        ) from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path} is not an scbridge model. Pass the folder that `save` wrote.")
    check_version(content["format_version"], path)
    return content


def read_run(path: Path) -> tuple[Run, bool]:
    """Read a model of any format, executing nothing, and say whether its MuData lies beside it."""
    content = to_arrays(_read_content(path))
    read = format_1.migrate if content["format_version"] == 1 else schema.from_plain
    try:
        return read(content), content["with_data"]
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} has a part that this release does not know ({error}). Load it with the "
            "release that saved it."
        ) from error
