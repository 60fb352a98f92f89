"""The options of a command."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

#: Options that are typed as ``VALUE`` for all inputs, or as ``NAME=VALUE`` for one.
PER_INPUT = (
    *("annotation", "barcodes", "orthologs", "peaks", "query_labels", "query_labels_key"),
    *("assay", "batch_key", "input_scale", "layer", "structure_key", "paired"),
)
Values = Sequence[str] | None


@dataclass
class Settings:
    """The options as they were typed. `scbridge run --help` describes them."""

    out: Path
    overwrite: bool = False
    compare: str | None = None
    markers: Path | None = None
    condition_key: str | None = None
    sample_key: str | None = None

    labels: Path | None = None
    labels_key: Values = None
    reference: Values = None
    add_reference: Sequence[Path] | None = None
    rename_labels: Values = None
    unlabeled_category: Values = None

    query: Values = None
    separate: bool = False
    annotation: Values = None
    peaks: Values = None
    no_peaks: bool = False
    paired: Values = None
    unpaired: bool = False
    barcodes: Values = None
    min_fragments: int | None = None
    orthologs: Values = None
    query_labels: Values = None
    query_labels_key: Values = None
    structure_key: Values = None

    assay: Values = None
    batch_key: Values = None
    input_scale: Values = None
    layer: Values = None
    backed: bool = False

    #: None leaves the choice to a saved model.
    model: str | None = "scbridge"
    recipe: str = "default"
    novel_types: bool = False
    max_rounds: int | None = None
    max_cells: int | None = None
    seed: int = 0
    cpu: bool = False

    def levels(self, name: str = "") -> list[str]:
        """Give the label columns, from coarse to fine, typed for one reference or else for all."""
        typed, prefix = self.labels_key or (), f"{name}="
        own = [key.removeprefix(prefix) for key in typed if key.startswith(prefix)]
        return own or [key for key in typed if "=" not in key] or ["cell_type"]
