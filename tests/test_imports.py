"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src" / "scbridge"
#: Each part may import only those before it.
ORDER = [
    *("_checks", "_keys", "_files", "_hdf5", "_linalg", "_tensors", "_moments"),
    *("_neighbours", "_naming"),
    *("_formats", "_matrices", "pp", "io", "_data", "_results", "_review", "_findings"),
    *("reference", "_mapping"),
    *("_bridge", "_saved", "base", "models"),
    *("tl", "pl", "report", "metrics", "datasets", "cli", "__init__", "__main__"),
]
#: The names that the package itself hands out, and where they come from.
HOMES = {"SCBRIDGE": "models", "GCNSC": "models", "Reference": "reference"}
HOMES |= {"InputError": "_checks", "joint_anndata": "_results"}


def imports(path):
    """Give the full name of all that a file imports, at any depth."""
    package = ".".join(path.relative_to(SOURCE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def parts():
    """Give each file with its part of the package."""
    return [(p, Path(p.relative_to(SOURCE).parts[0]).stem) for p in sorted(SOURCE.rglob("*.py"))]


def test_each_part_imports_only_those_before_it():
    assert {part for _, part in parts()} <= set(ORDER)
    backwards = []
    for path, part in parts():
        for name in imports(path):
            if name.startswith("scbridge.") and name != "scbridge.__version__":
                other = name.split(".")[1]
                if ORDER.index(HOMES.get(other, other)) > ORDER.index(part):
                    backwards.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert not backwards


def test_no_private_name_of_another_package_is_imported():
    private = [
        f"{path.relative_to(SOURCE)} imports {name}"
        for path, _ in parts()
        for name in imports(path)
        if not name.startswith("scbridge") and "._" in name.replace(".__", ".")
    ]
    # rdata's public functions cannot parse a stream, so pyproject.toml pins its minor version.
    assert private == ["_formats/r_stream.py imports rdata.parser._xdr.ParserXDR"]
