"""Reading matrices, fragments, genes and tables."""

from scbridge._formats.annotation import annotation_from_var, read_annotation
from scbridge._formats.barcodes import read_barcodes, read_labels
from scbridge._formats.fragments import is_fragments
from scbridge._formats.orthologs import read_orthologs
from scbridge._formats.read import read
from scbridge._formats.tenx import find_fragments
from scbridge.io._study import read_study
from scbridge.io._tracks import write_bed, write_bedpe

__all__ = [
    "annotation_from_var",
    "find_fragments",
    "is_fragments",
    "read",
    "read_annotation",
    "read_barcodes",
    "read_labels",
    "read_orthologs",
    "read_study",
    "write_bed",
    "write_bedpe",
]
