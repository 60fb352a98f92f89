"""The role of each modality, and how to read it. This is saved with a model."""

from dataclasses import dataclass, field, replace

from scbridge._data.assays import usual_assay
from scbridge._data.columns import Classes
from scbridge._data.genes import GeneMap, Genes
from scbridge._data.new_types import with_new_types


@dataclass
class Source:
    """How to read one modality. It refers to no data, so it is saved with the model."""

    modality: str
    assay: str
    layer: str | None
    #: The kind of values that was found, and the scale that they are read on.
    kind: str
    scale: str
    gene_map: GeneMap
    labels_key: str | None
    batch_key: str | None
    #: Whether the features are peaks, which `gene_map` sums into genes or a reference's peaks.
    holds_peaks: bool = False
    #: The modality with this query's peaks, and their names.
    peaks: str | None = None
    peak_names: list[str] | None = None
    peak_layer: str | None = None
    structure_key: str | None = None
    structure_width: int = 0
    #: For an unfiltered matrix, ``"<depth>:<batch>"``: rows below that depth are empty droplets.
    droplet_cuts: list[str] | None = None
    #: How to read the RNA of this query's own nuclei. It may be a reference's very source.
    paired: "Source | None" = None
    #: The given labels of a query that name types which the reference lacks.
    new_types: list[str] | None = None
    #: A reference's columns of labels, from coarse to fine, and the new names of its labels.
    levels: list[str] = field(default_factory=list)
    renames: dict[str, str] = field(default_factory=dict)
    #: The references that this one stands for, if they are several. It is then no modality itself.
    parts: list["Source"] = field(default_factory=list)

    @classmethod
    def of_parts(cls, parts: list["Source"]) -> "Source":
        """Give the one reference, or a source that stands for several."""
        name = " + ".join(part.modality for part in parts)
        return parts[0] if len(parts) == 1 else replace(parts[0], modality=name, parts=parts)


@dataclass
class Layout:
    """The reference, the queries, and the genes and types that they share."""

    reference: Source
    queries: list[Source]
    genes: Genes
    classes: Classes
    unlabelled: list[str]
    #: The reference's ``"kind"``, if it is not of cells, and its name, species and citation.
    about: dict[str, str] = field(default_factory=dict)

    @property
    def answers(self) -> Classes:
        """The reference's types, and after them the new ones that given labels name."""
        new = dict.fromkeys(name for source in self.queries for name in source.new_types or ())
        return with_new_types(self.classes, list(new))

    @property
    def references(self) -> list[Source]:
        """The labelled modalities."""
        return self.reference.parts or [self.reference]

    def is_reference(self, source: Source) -> bool:
        """Tell a labelled modality from a query or a partner, which may have its name."""
        return any(source is other for other in self.references)

    @property
    def usual_assay(self) -> str:
        """The assay of a new sample that shows no sign of its own."""
        is_protein = self.reference.assay == "protein"
        return "protein" if is_protein else usual_assay(source.assay for source in self.queries)
