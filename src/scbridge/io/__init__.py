"""Reading matrices, fragments, genes and tables."""

from scbridge.io._annotation import annotation_from_var, read_annotation
from scbridge.io._barcodes import read_barcodes, read_labels
from scbridge.io._fragments import is_fragments
from scbridge.io._orthologs import read_orthologs
from scbridge.io._read import read
from scbridge.io._study import read_study
from scbridge.io._tenx import find_fragments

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
]
