"""The folder of a saved model."""

from pathlib import Path
from typing import Any

from mudata import MuData

from scbridge._checks import InputError
from scbridge._files import saved_file, staged_folder
from scbridge._formats.write import write_mudata
from scbridge._saved.file import read_run, write_run
from scbridge._saved.run import Run
from scbridge.base._keywords import is_habit, refuse
from scbridge.reference._reference import FILE_NAME

#: Any other `save_kwargs` would write a file that cannot be loaded safely.
_SAVE_KEYWORDS = {"pickle_protocol": 2, "_use_new_zipfile_serialization": True}


class Files:
    """Where a model and its data are."""

    def __init__(self, folder: str | Path, prefix: str | None = None) -> None:
        self.model = saved_file(folder, f"{prefix or ''}model.pt")
        self.folder = self.model.parent
        self.data = self.folder / f"{self.model.name.removesuffix('model.pt')}mdata.h5mu"


def holds_reference(folder: str | Path) -> bool:
    """Tell the folder of a `Reference` from that of a model."""
    found = saved_file(folder, FILE_NAME).is_file()
    if found and Files(folder).model.is_file():
        raise InputError(
            f"{folder} holds both a reference and a model. Move one to another folder."
        )
    return found


def saved_model_name(folder: str | Path) -> str:
    """Give the class name of a saved model."""
    return read_run(Files(folder).model)[0].model


def save(
    run: Run,
    mdata: MuData | None,
    files: Files,
    overwrite: bool,
    save_kwargs: dict[str, Any],
    write_kwargs: dict[str, Any],
) -> None:
    """Write a model, and its data if given, whole or not at all."""
    options = {name: value for name, value in write_kwargs.items() if not is_habit(name)}
    # With no data to write, nothing else would notice a slip such as `save_andata=True`.
    refuse(write_kwargs, "save", ("compression", "compression_opts") if mdata is None else options)
    for name, value in save_kwargs.items():
        if _SAVE_KEYWORDS.get(name) != value:
            raise InputError(
                f"`save_kwargs` has {name}={value!r}, but PyTorch can load a file without running "
                "code in it only if it was written in the usual way. Leave that out."
            )
    if files.folder.is_file():
        raise InputError(f"{files.folder} is a file. Name a folder for the model.")
    for file in [files.model] if mdata is None else [files.model, files.data]:
        if file.exists() and not overwrite:
            raise InputError(f"{file} exists. Pass `overwrite=True`, or choose another folder.")
    with staged_folder(files.folder) as scratch:
        write_run(scratch / files.model.name, run, with_data=mdata is not None, **save_kwargs)
        if mdata is not None:
            write_mudata(mdata, scratch / files.data.name, **options)
