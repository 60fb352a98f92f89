"""The model file: tensors and plain types only, under a format version."""

import pickle
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from scbridge._checks import InputError

FORMAT_VERSION = 1
_TAG = "__type__"


def pack(value: Any) -> Any:
    """Turn nested dataclasses, arrays and tables into what ``weights_only=True`` loads."""
    if is_dataclass(value):
        return {_TAG: type(value).__name__} | {
            f.name: pack(getattr(value, f.name)) for f in fields(value)
        }
    if isinstance(value, pd.DataFrame):
        return {
            _TAG: "DataFrame",
            "index_name": value.index.name,
            "columns": pack(value.to_dict("list")),
        }
    if isinstance(value, np.ndarray):
        return {_TAG: "ndarray", "values": torch.from_numpy(value.copy())}
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, dict):
        return {str(key): pack(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [pack(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def unpack(value: Any, types: Iterable[type]) -> Any:
    """Undo `pack`, building no dataclass but those in `types`."""
    by_name = {cls.__name__: cls for cls in types}

    def build(value: Any) -> Any:
        if isinstance(value, list):
            return [build(item) for item in value]
        if not isinstance(value, dict):
            return value
        items = {key: build(item) for key, item in value.items()}
        tag = items.pop(_TAG, None)
        if tag == "ndarray":
            return items["values"].numpy()
        if tag == "DataFrame":
            return pd.DataFrame(items["columns"]).rename_axis(items["index_name"])
        return items if tag is None else by_name[tag](**items)

    try:
        return build(value)
    except (KeyError, TypeError) as error:
        raise InputError(
            f"The model file has a part that this release does not know ({error}). Load it with "
            "the release that saved it."
        ) from error


def write_model_file(path: Path, model_name: str, content: dict[str, Any]) -> None:
    """Write a model's state."""
    with path.open("wb") as file:  # so that a full disk is an OSError
        torch.save({"format_version": FORMAT_VERSION, "model": model_name, **pack(content)}, file)


def read_model_file(path: Path) -> dict[str, Any]:
    """Read a model's packed state onto the CPU, executing nothing."""
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Pass the folder that `save` wrote.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds something other than tensors and plain values, so scbridge did not "
            "write it. It was refused, and nothing in it was run."
        ) from error
    except (RuntimeError, EOFError, OSError, ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is damaged or incomplete. Copy or save the model again."
        ) from error
    if not isinstance(content, dict) or "format_version" not in content:
        raise InputError(f"{path} is not an scbridge model. Pass the folder that `save` wrote.")
    if content["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {content['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade scbridge."
        )
    return content
