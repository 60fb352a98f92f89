"""Telling the user what the defaults came to."""

import numpy as np
import pandas as pd

from scbridge._checks import show
from scbridge._data import logger
from scbridge._data.layout import Layout
from scbridge._data.reader import Reader


def _log_oddities(reader: Reader) -> None:
    source, matrix, name = reader.source, reader.matrix, repr(reader.source.modality)
    if left_out := len(matrix.stored_var) - len(matrix.var):
        logger.info(
            f"{name} has several types of feature. The {len(matrix.var):,} of its assay are read, "
            f"and {left_out:,} others are left out."
        )
    if reader.repeated:
        logger.info(f"Features of {name} that share a name are summed: {show(reader.repeated)}.")
    if reader.batches is not None:
        sizes = pd.Series(reader.batches).value_counts(sort=False)
        if len(alone := sizes.index[sizes == 1]):
            logger.warning(
                f"These batches of {name} have only one cell, too few to learn an offset from: "
                f"{show(alone)}. Check the column {source.batch_key!r}."
            )
    unit = "counts" if source.kind == "integers" else "features"
    for cut, _, batch in (entry.partition(":") for entry in source.droplet_cuts or ()):
        where = f"Batch {batch!r} of {name}" if batch else name
        logger.warning(
            f"{where} is unfiltered: barcodes with fewer than {np.ceil(float(cut)):,.0f} {unit} "
            "hold only ambient reads. They are left out of the fit and marked low_quality."
        )


def log_choices(layout: Layout, readers: list[Reader]) -> None:
    """Log what is read of each modality."""
    for reader in readers:
        source, is_reference = reader.source, layout.is_reference(reader.source)
        values = "counts" if source.scale == "counts" else "normalised values"
        logger.info(
            f"{'Reference' if is_reference else 'Query'} {source.modality!r}: "
            f"{len(reader):,} cells, assay {source.assay}, {values} from "
            f"{reader.matrix.location}, {reader.present.sum():,} shared features"
            + (f", structure from the peaks in {source.peaks!r}" if source.peaks else "")
            + (f", structure from obsm[{source.structure_key!r}]" if source.structure_key else "")
            + (f", batches from {source.batch_key!r}" if source.batch_key else "")
            + (
                f", {(reader.labels >= 0).sum():,} known labels"
                if source.labels_key and not is_reference
                else ""
            )
            + "."
        )
        _log_oddities(reader)
        if is_reference:
            sizes = np.bincount(reader.labels + 1, minlength=len(layout.classes.finest) + 1)
            listed = ", ".join(
                f"{n} ({s:,})"
                for n, s in sorted(zip(layout.classes.finest, sizes[1:], strict=True))
                if s
            )
            logger.info(
                f"Types in {source.labels_key!r}: {listed}. Unlabelled cells: {sizes[0]:,}."
            )
        elif source.paired is not None and reader.pairs is not None:
            logger.info(
                f"{(reader.pairs >= 0).sum():,} cells of {source.modality!r} are paired with "
                f"their RNA in {source.paired.modality!r}."
            )
        elif layout.is_reference(readers[0].source):
            equal = int(reader.adata.obs_names.isin(readers[0].adata.obs_names).sum())
            if equal:
                logger.info(
                    f"{equal:,} barcodes of {source.modality!r} also occur in the reference; they "
                    "are treated as different cells. If they are the same nuclei of a multiome, "
                    "say so with `paired`."
                )
