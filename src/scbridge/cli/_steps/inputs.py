"""The paths on the command line: what each holds, its name, and the options that apply to it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scbridge._checks import InputError, show
from scbridge._data.options import CHOICES
from scbridge._formats.read import is_zarr
from scbridge._formats.samples import name_samples, unused_name
from scbridge._formats.text import existing
from scbridge.cli._options import PER_INPUT, Settings
from scbridge.io import is_fragments

_FILES = ("annotation", "barcodes", "orthologs", "query_labels")
_OWN_FILES = (".h5ad", ".h5mu", ".rds")
_OF_ONE_QUERY = ("barcodes", "paired", "peaks", "query_labels")
_OF_ANY_INPUT = ("assay", "batch_key", "input_scale", "layer")


@dataclass
class Input:
    """A file, or the Cell Ranger folders of one study."""

    name: str
    paths: list[Path]
    #: The options that were typed for this input by name, and those typed for all.
    own: dict[str, str] = field(default_factory=dict)
    shared: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return str(self.paths[0]) if len(self.paths) == 1 else "the study"

    @property
    def is_from_cell_ranger(self) -> bool:
        """Whether its `obs` comes from scbridge's readers, and not from the user."""
        return not (self.paths[0].suffix.lower() in _OWN_FILES or is_zarr(self.paths[0]))

    def option(self, name: str) -> str | None:
        """Give the value of one of `PER_INPUT`."""
        return self.own.get(name, self.shared.get(name))


def is_folder(path: Path) -> bool:
    """Tell a folder of 10x files from a zarr store or a file."""
    return path.is_dir() and not is_zarr(path)


def holds_fragments(path: Path) -> bool:
    """Tell a fragment file from a matrix."""
    return path.is_file() and ".mtx" not in path.suffixes and is_fragments(path)


def _name(path: Path) -> str:
    return re.sub(r"[^\w-]+", "_", name_samples([path])[0]).strip("_-") or "data"


def _assign(option: str, typed: Sequence[str], inputs: list[Input], queries: list[Input]) -> None:
    """Hand the values of one option to the inputs that they are for."""
    flag, reached = f"--{option.replace('_', '-')}", inputs if option in _OF_ANY_INPUT else queries
    names, seen = [item.name for item in reached], set()
    for entry in typed:
        name, equals, value = entry.partition("=")
        if not (equals and name in names):
            if equals and not Path(entry).exists():
                raise InputError(f"{flag} is for {name!r}, but it can be for {show(names)}.")
            name, value = "", entry
        if name in seen or (not name and option in _OF_ONE_QUERY and len(queries) > 1):
            raise InputError(
                f"Say which input each {flag} is for, once, as {flag} NAME=VALUE. The names are "
                f"{show(names)}."
            )
        seen.add(name)
        if option in _FILES:
            existing(value)
        if value not in CHOICES.get(option, [value]):
            raise InputError(f"{flag} is {value!r}. Choose from {show(CHOICES[option])}.")
        for item in reached:
            if name in ("", item.name):
                (item.own if name else item.shared)[option] = value


def list_inputs(
    reference: Path | None, queries: Sequence[Path], settings: Settings
) -> tuple[list[Input], list[Input]]:
    """Name the references and the queries, and check the options against them, reading no data."""
    paths = [existing(path) for path in queries]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"A query is given twice among {show(paths)}. Give each once.")
    study = [] if settings.separate else [path for path in paths if is_folder(path)]
    groups = [study if p in study else [p] for p in paths if p not in study[1:]]
    references: dict[Path, Input] = {}
    for path in map(existing, [reference, *(settings.add_reference or ())] if reference else ()):
        if path.resolve() in references:
            raise InputError(f"The reference {path} is given twice. Give each once.")
        name = unused_name(_name(path), [item.name for item in references.values()])
        references[path.resolve()] = Input(name, [path])
    inputs, found = list(references.values()), []
    for key in settings.labels_key or ():
        if "=" in key and key.partition("=")[0] not in (names := [item.name for item in inputs]):
            raise InputError(f"--labels-key is {key!r}, but the references are {show(names)}.")
    for group in groups:
        if len(group) == 1 and group[0].resolve() in references:
            found.append(references[group[0].resolve()])  # one file that holds both
            continue
        name = _name(group[0]) if len(group) == 1 else "study"
        inputs.append(Input(unused_name(name, [item.name for item in inputs]), group))
        found.append(inputs[-1])
    if settings.no_peaks and settings.peaks:
        raise InputError("--peaks and --no-peaks contradict each other. Leave one out.")
    if settings.unpaired and settings.paired:
        raise InputError("--paired and --unpaired contradict each other. Leave one out.")
    if settings.min_fragments and not any(map(holds_fragments, paths)):
        raise InputError(
            "--min-fragments chooses cells from a fragment file, but no query is one. Leave it "
            "out: the cells of a matrix or a Cell Ranger folder are taken as they are."
        )
    for option in PER_INPUT:
        _assign(option, getattr(settings, option) or (), inputs, found)
    return list(references.values()), found


def renames(settings: Settings) -> Path | dict[str, str] | None:
    """Give `--rename-labels` as a file or a mapping."""
    typed = settings.rename_labels or ()
    if len(typed) == 1 and ("=" not in typed[0] or Path(typed[0]).is_file()):
        return existing(typed[0])
    if not all("=" in entry for entry in typed):
        raise InputError("--rename-labels takes one table, or OLD=NEW once for each name.")
    return dict(entry.split("=", 1) for entry in typed) or None


def files_read(inputs: Sequence[Input], settings: Settings) -> Iterator[Path]:
    """List every path that the command reads."""
    if settings.labels:
        yield existing(settings.labels)
    if isinstance(table := renames(settings), Path):
        yield table
    for item in inputs:
        yield from item.paths
        values = (item.option(option) for option in (*_FILES, "peaks", "paired"))
        yield from (Path(value).expanduser() for value in values if value)
