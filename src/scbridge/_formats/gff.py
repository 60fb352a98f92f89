"""Genes from GTF and GFF3 files."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

import pandas as pd

from scbridge._checks import InputError
from scbridge._formats.text import FilePath, open_bytes

_ATTRIBUTE = re.compile(r'([^\s;=]+)(?:=([^;]*)| +"([^"]*)"| +([^;]*))')
_KEYS = {
    "name": ("gene_name", "gene_symbol", "Name", "gene"),
    "gene_id": ("gene_id", "ID"),
    "biotype": ("gene_type", "gene_biotype", "biotype"),
}
_COLUMNS = ["chrom", "start", "end", "strand", *_KEYS]


def is_gff(fields: list[str]) -> bool:
    """Tell whether a line's fields are those of GTF or GFF3."""
    return (
        len(fields) == 9
        and fields[3].isdigit()
        and fields[7] in (".", "0", "1", "2")
        and _ATTRIBUTE.search(fields[8]) is not None
    )


def _records(path: FilePath, kinds: tuple[bytes, ...]) -> Iterator[tuple[int, list[str]]]:
    with open_bytes(path) as file:
        for number, line in enumerate(file, start=1):
            fields = line.split(b"\t")
            if len(fields) < 9 or line.startswith(b"#"):
                if line.startswith(b"##FASTA"):
                    return
                if line.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in b"#":
                    continue
                raise InputError(
                    f"Line {number:,} of {path} does not have the 9 columns of GTF and GFF3. "
                    "The file may be truncated: download it again."
                )
            if fields[2].endswith(kinds):
                text = line.decode("utf-8-sig", "replace").rstrip("\r\n").split("\t")
                pairs = _ATTRIBUTE.finditer(text[8])
                found = {m[1]: m[3] or unquote(m[2] or m[4] or "") for m in pairs}
                values = [next((found[k] for k in ks if k in found), "") for ks in _KEYS.values()]
                yield number, [text[0], text[3], text[4], text[6], *values]


def read_gff(path: FilePath) -> pd.DataFrame:
    """Read the gene records, as 1-based text indexed by line number.

    A GTF without gene records, as UCSC writes them, gives its exons.
    """
    records = dict(_records(path, (b"gene",))) or dict(_records(path, (b"exon",)))
    return pd.DataFrame(list(records.values()), index=list(records), columns=_COLUMNS)
