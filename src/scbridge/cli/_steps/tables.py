"""References that hold no cells: a table of markers or of profiles, or the name of an atlas."""

from pathlib import Path
from typing import Any

import scbridge
from scbridge._checks import InputError
from scbridge._formats.signatures import table_kind
from scbridge.cli._options import Settings
from scbridge.cli._steps.inputs import holds_fragments

_TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_FOR_CELLS = (
    *("labels", "labels_key", "reference", "add_reference", "rename_labels"),
    *("unlabeled_category", "novel_types", "max_rounds"),
)


def without_cells(path: Path, settings: Settings) -> Any:
    """Give the reference that `path` names, or None if it is a file of cells."""
    is_atlas = path.parent.name.lower() in ("human", "mouse") and len(path.parts) == 2
    is_atlas = is_atlas and not path.suffix and not path.exists()
    if not is_atlas and Path(path.name.lower().removesuffix(".gz")).suffix not in _TABLES:
        return None
    if holds_fragments(path):
        return None
    given = [name for name in _FOR_CELLS if getattr(settings, name)]
    if given := given + ["recipe"] * (settings.recipe != "default"):
        raise InputError(
            f"`{given[0]}` is for a reference of cells, and {path} is none. Leave it out. For "
            "labelled cells, give an .h5ad, .h5mu or .rds file, or a 10x matrix."
        )
    if is_atlas:
        return scbridge.datasets.atlas(path.as_posix())
    if table_kind(path) == "markers":
        return scbridge.Reference.from_markers(path, name=path.name)
    return scbridge.Reference.from_profiles(path, name=path.name)
