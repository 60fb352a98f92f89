"""Gene coordinates from GTF, GFF3, BED or a table, in one form."""

import re
from typing import TypeAlias

import numpy as np
import pandas as pd

from scbridge._checks import InputError, show
from scbridge._formats.gff import is_gff, read_gff
from scbridge._formats.text import (
    MISSING,
    FilePath,
    first_fields,
    plain_heading,
    positions,
    read_rows,
)

Annotation: TypeAlias = FilePath | pd.DataFrame

# Headings in lower case without punctuation, the most specific first.
_HEADINGS = {
    "chrom": "chrom chromosome chr seqnames seqname seqid chromosomename chromosomescaffoldname",
    "start": "chromstart txstart start genestart genestartbp startposition",
    "end": "chromend txend end geneend geneendbp endposition stop",
    "strand": "strand genestrand",
    "name": "genename genesymbol genesymbols symbol externalgenename hgncsymbol mgisymbol "
    "featurename name2 name gene",
    "gene_id": "geneid geneids genestableid ensemblgeneid ensemblid ensgene featureid id",
    "biotype": "genebiotype genetype biotype",
}
_ZERO_BASED = ("chromstart", "txstart")
_STRANDS = {"+": "+", "1": "+", "+1": "+", "-": "-", "-1": "-", "−": "-", "−1": "-"}
_UNSTRANDED = (".", "*", "?")
_STRANDS |= {"1.0": "+", "-1.0": "-"} | dict.fromkeys(_UNSTRANDED, "+")
_PART_HEADING = re.compile(r"(exon|tx|transcript)(stable)?(id|name|number|rank)")
_MAX_INTRON = 2_000_000  # rows of one name that lie further apart are different loci
_LOCATION = ["chrom", "start", "end", "strand"]
_BED = ["chrom", "chromStart", "chromEnd", "name", "score", "strand"]


def _find_columns(headings: pd.Index | pd.Series) -> dict[str, int]:
    plain = [plain_heading(heading) for heading in headings]
    found = {
        role: [plain.index(name) for name in names.split() if name in plain]
        for role, names in _HEADINGS.items()
    }
    return {role: places[0] for role, places in found.items() if places}


def _as_text(values: pd.Series) -> pd.Series:
    text = values.astype(object).where(values.notna(), "").astype(str).str.strip()
    return text.mask(text.isin(MISSING), "")


def _refuse(bad: pd.Series, values: pd.Series, source: str, problem: str) -> None:
    if bad.any():
        raise InputError(
            f"Row {show(bad.index[bad][:1])} of {source} has {problem}: {show(values[bad][:1])} "
            f"({bad.sum():,} such rows). Correct or remove them."
        )


def _positions(text: pd.Series, source: str) -> pd.Series:
    numbers = positions(text)
    _refuse(numbers.isna(), text, source, "a position that is not a whole number")
    return numbers.astype(np.int64)


def _lists_parts(table: pd.DataFrame, genes: pd.DataFrame) -> bool:
    """Tell whether rows are exons or transcripts, from the columns or from repeated names."""
    for heading, column in table.items():
        heading = plain_heading(heading)
        typed = heading in ("type", "feature") and column.isin(["exon", "transcript"]).any()
        if typed or _PART_HEADING.fullmatch(heading):
            return True
    repeated = genes.duplicated(["name", "chrom", "strand"], keep=False)
    return repeated.mean() > 0.5 and genes["name"][repeated].nunique() >= 10


def _span_genes(genes: pd.DataFrame, *, parts: bool) -> pd.DataFrame:
    """Join the rows of each gene. Without an ID, rows of one name join only if `parts`."""
    keys = ["gene_id", "name", "chrom", "strand", "biotype"]
    gene = genes.groupby(keys, sort=False).ngroup()
    if not parts:
        gene = gene.where(genes["gene_id"] != "", -1 - genes.index.to_series())
    rows = genes.assign(gene=gene).sort_values(["gene", "start"])
    reach = rows.groupby("gene")["end"].cummax().groupby(rows["gene"]).shift()
    locus = (~(rows["start"] - reach <= _MAX_INTRON)).cumsum().sort_index()
    edges = dict.fromkeys(genes, "first") | {"start": "min", "end": "max"}
    return genes.groupby(locus, sort=False).agg(edges).reset_index(drop=True)


def _normalise(table: pd.DataFrame, source: str) -> pd.DataFrame:
    columns = _find_columns(table.columns)
    missing = [role for role in _LOCATION if role not in columns]
    if not {"name", "gene_id"} & set(columns) and pd.api.types.is_numeric_dtype(table.index):
        missing.append("name")
    if missing:
        raise InputError(
            f"{source} has no column for {show(missing)}; its columns are "
            f"{show(table.columns, 12)}. Give a GTF or GFF3 file, a BED file of 6 columns, or a "
            "table with the columns name, chrom, start, end and strand."
        )
    genes = pd.DataFrame({role: _as_text(table.iloc[:, i]) for role, i in columns.items()})
    if "name" not in genes and not pd.api.types.is_numeric_dtype(table.index):
        genes["name"] = table.index.astype(str)
    genes = genes.reindex(columns=list(_HEADINGS), fill_value="")
    genes["gene_id"] = genes["gene_id"].str.removeprefix("gene:")
    genes["name"] = genes["name"].where(genes["name"] != "", genes["gene_id"].to_numpy())
    filled = genes != ""
    placed = filled["chrom"] | filled["strand"]  # a row of totals has neither
    genes = genes[filled["name"] & (filled["start"] | filled["end"]) & placed]
    if genes.empty:
        raise InputError(f"{source} has no genes with a name and a position. Check the file.")

    start, end = _positions(genes["start"], source), _positions(genes["end"], source)
    if plain_heading(table.columns[columns["start"]]) not in _ZERO_BASED:
        start = (start - 1).clip(lower=0)
    _refuse(end <= start, genes["name"], source, "a gene that ends before it starts")
    _refuse(genes["chrom"] == "", genes["name"], source, "a gene without a chromosome")
    strand = genes["strand"].map(_STRANDS)
    _refuse(strand.isna(), genes["strand"], source, "a strand that is neither + nor -")
    if genes["strand"].isin(_UNSTRANDED).all():
        raise InputError(f"{source} gives no strands, so promoters cannot be placed. Add them.")
    genes = genes.assign(
        chrom=genes["chrom"].str.removesuffix(".0"), start=start, end=end, strand=strand
    )
    genes = genes.drop_duplicates().reset_index(drop=True)
    genes = _span_genes(genes, parts=_lists_parts(table, genes))
    return genes.rename(columns={"start": "chromStart", "end": "chromEnd"})


def read_annotation(source: Annotation) -> pd.DataFrame:
    """Read gene coordinates.

    Parameters
    ----------
    source
        A GTF, GFF3 or BED file, plain or compressed, or a table (a file or a data frame) with
        columns for the name, chromosome, start, end and strand. A table is 1-based and closed,
        as in Ensembl, unless its start column is `chromStart` or `txStart`, as in BED. Rows
        for a gene's exons or transcripts are joined into their span.

    Returns
    -------
    One row for each gene: `chrom`, `chromStart` and `chromEnd` (0-based, half-open), `strand`,
    `name`, `gene_id` and `biotype`. The last two are blank where the source lacks them.
    """
    if isinstance(source, pd.DataFrame):
        return _normalise(source, "the annotation")
    if is_gff(first_fields(source)):
        return _normalise(read_gff(source), str(source))
    rows = read_rows(source)
    comments = rows[0].str.startswith("#").cummin().sum()
    top = max(range(min(len(rows), comments + 20)), key=lambda i: len(_find_columns(rows.iloc[i])))
    headless = len(_find_columns(rows.iloc[top])) < 2
    if headless and rows.shape[1] >= 3 and rows[1].str.match(r"\d").any():
        return _normalise(rows.iloc[:, :6].set_axis(_BED[: rows.shape[1]], axis=1), str(source))
    return _normalise(rows.iloc[top + 1 :].set_axis(list(rows.iloc[top]), axis=1), str(source))


def annotation_from_var(var: pd.DataFrame) -> pd.DataFrame | None:
    """Take gene bodies and strands from a reference's `var`, or return `None` if it has none.

    Cell Ranger ARC's `interval` is never used: it spans only transcription starts.
    """
    columns = _find_columns(var.columns)
    if not set(_LOCATION) <= set(columns):
        return None
    located = _as_text(var.iloc[:, columns["start"]]) != ""
    stranded = _as_text(var.iloc[:, columns["strand"]]).isin(set(_STRANDS) - set(_UNSTRANDED))
    if not (located & stranded).any():
        return None
    # Genes are named as the reference names them, so that every one of them matches.
    kept = [position for role, position in columns.items() if role != "name"]
    return _normalise(var.iloc[:, kept][located & stranded], "the reference's `var`")
