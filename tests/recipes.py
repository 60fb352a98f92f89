"""Running the Python of a page of the docs, as it is printed."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def recipes(page, heading=None):
    """Give the blocks of a page, or of its section under `heading`, or above all for ""."""
    text = (DOCS / page).read_text(encoding="utf-8")
    if heading is not None:
        text = (text.split(f"\n## {heading}\n")[1] if heading else text).split("\n## ")[0]
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run(blocks, **names):
    assert blocks
    exec("\n".join(blocks), names)
    return names
