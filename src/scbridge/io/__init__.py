"""Reading matrices, fragments, genes and tables."""

from scbridge.io._annotation import annotation_from_var, read_annotation
from scbridge.io._orthologs import read_orthologs

__all__ = ["annotation_from_var", "read_annotation", "read_orthologs"]
