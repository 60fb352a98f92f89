"""The methods of a trained model that describe genes and peaks."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scbridge._checks import InputError, at_least
from scbridge._data.reader import Reader
from scbridge._findings.links import MIN_CELLS, gene_starts, like_cells, link
from scbridge._findings.peaks import Peaks
from scbridge._formats.annotation import Annotation
from scbridge._results import Results
from scbridge._review.groups import Review
from scbridge.base._calls import draw_calls
from scbridge.base._expression import (
    N_NEIGHBOURS,
    neighbour_profiles,
    neighbour_weights,
    pooled_profiles,
)
from scbridge.base._predicting import PredictionMixin
from scbridge.base._record import type_markers


class DescriptionMixin(PredictionMixin):
    """Explains calls, and carries expression over to the query."""

    def rank_markers(self, n_genes: int = 10, *, query: str | None = None) -> pd.DataFrame:
        """List, for each type, the genes that are raised in it in both the reference and a query.

        The calls were made from these same genes, so the list is a check against what is known
        of each type, not a test of significance.

        Parameters
        ----------
        n_genes
            The most genes for each type. A type that no query cell has, or all do, gets none.
        query
            One of several queries. By default all.

        Returns
        -------
        Columns ``query``, ``cell_type``, ``gene``, ``reference_effect`` and ``query_effect``
        (in standard deviations above the other cells), and ``score``, their geometric mean.
        """
        run, n_genes = self._trained(), at_least(n_genes, 1, "n_genes")
        tables = {
            run.layout.queries[i].modality: type_markers(run, i, n_genes)
            for i in self._query_indices(query)
        }
        return pd.concat(tables, names=["query"]).reset_index(level=0).reset_index(drop=True)

    def explain(
        self,
        group: str | int,
        versus: str | None = None,
        groupby: str | None = None,
        *,
        query: str | None = None,
    ) -> pd.DataFrame:
        """Say why a group has its label, and not another.

        Parameters
        ----------
        group
            A value of `groupby`, such as ``"3"``.
        versus
            The type to weigh its label against. By default it is the next likeliest or, for an
            unknown or newly named group, the nearest type. Its own label gives the genes that set
            it apart.
        groupby
            A column of the query, such as ``"leiden"``. By default it is ``"scbridge_group"``.
        query
            The query, if there are several.

        Returns
        -------
        A row for each informative gene, from the highest ``weight`` to the lowest. A positive
        weight speaks for the label, and a negative one for `versus`. For an unknown group it says
        how much more of the gene the group has than `versus`. ``in_group``, ``in_label`` and
        ``in_versus`` are the gene's mean log-normalised levels in the group and in the reference's
        two types. ``attrs`` names the ``"label"`` and the type of ``"versus"``.
        """
        results = Results(self._data(), self._trained().key)
        return Review(results, results.one_query(query), groupby).explain(group, versus)

    def link_peaks(
        self, annotation: Annotation, *, query: str | None = None, max_distance: int = 250_000
    ) -> pd.DataFrame:
        """Correlate each peak with the expression of the genes near it, over groups of like cells.

        The expression is measured where nuclei are paired with their RNA, and is otherwise that of
        the nearest reference cells. Such a link mostly reflects differences between types.

        Parameters
        ----------
        annotation
            Gene coordinates, as for :func:`scbridge.io.read_annotation`.
        query
            The query, if there are several.
        max_distance
            The most bases from a peak's centre to a gene's start.

        Returns
        -------
        A row for each pair, the strongest first, with the columns ``peak``, ``gene``,
        ``gene_start``, ``distance``, ``correlation``, ``p_value`` and ``q_value``. The p-value
        says how rarely an equally accessible peak on another chromosome correlates as strongly.
        """
        results = Results(self._data(), self._trained().key)
        query = results.one_query(query)
        source = self._layout.queries[self._query_indices(query)[0]]
        peaks = Peaks.of(results, query, source.peak_layer)
        starts = gene_starts(annotation, peaks.intervals)
        reader, calls = self._reader(source), results.calls(query)
        usable = calls["status"].isin(["confident", "ambiguous"]).to_numpy()
        structure = np.asarray(reader.adata.obsm[results.keys.column("structure")])
        if source.paired and reader.pairs is not None and (reader.pairs >= 0).sum() >= MIN_CELLS:
            groups = like_cells(structure, reader.pairs >= 0)
            rna, rows = self._reader(source.paired), reader.pairs[groups.rows]
            weights = groups.members
        else:
            groups = like_cells(structure, usable)
            rna, rows, anchors = self._anchors()
            places = np.asarray(reader.adata.obsm[results.keys.embedding])[groups.rows]
            weights = groups.members @ neighbour_weights(anchors, places, N_NEIGHBOURS)
        expression = pooled_profiles(rna, rows, weights)
        return link(peaks, groups, expression, starts, at_least(max_distance, 1, "max_distance"))

    def _anchors(self) -> tuple[Reader, np.ndarray, np.ndarray]:
        """Give the reference's reader, the rows of a sample of its cells, and their embedding."""
        run = self._trained()
        if not self._has_reference():
            raise InputError(
                "This needs the reference's counts, which a model does not keep. Train on, or "
                "load the model with, a MuData that holds both the reference and the query."
            )
        if run.layout.reference.parts or run.layout.genes.n_peaks:
            raise InputError(
                "This borrows the values of one reference of genes or proteins, and the model has "
                "several references, or peaks. Train a model on that one reference."
            )
        reader = self._reader(run.layout.reference)
        rng = np.random.default_rng(run.provenance["seed"])
        rows = reader.read_non_empty(
            np.sort(rng.permutation(len(reader))[: run.provenance["max_cells"]])
        )[1]
        return reader, rows, self._embed_reference(None, rows)

    def impute_expression(
        self,
        genes: str | Sequence[str] | None = None,
        *,
        query: str | None = None,
        n_neighbors: int = N_NEIGHBOURS,
    ) -> pd.DataFrame:
        """Give each query cell the mean RNA profile of its nearest reference cells.

        Parameters
        ----------
        genes
            Any of the reference's genes, shared or not. By default all.
        query
            One of several queries. By default all, one after another.
        n_neighbors
            How many reference cells to average.

        Returns
        -------
        Cells × genes log1p counts per 10,000. Empty and novel cells, which have no true
        neighbours in the reference, are NaN.
        """
        run, n_neighbors = self._trained(), at_least(n_neighbors, 1, "n_neighbors")
        reader, rows, anchors = self._anchors()
        scores, names = self._score(None, query)
        wanted = [genes] if isinstance(genes, str) else genes
        profiles = neighbour_profiles(reader, rows, anchors, scores.embedding, wanted, n_neighbors)
        status = draw_calls(scores, run.layout.answers, run.thresholds)["status"]
        profiles[(status == "novel").to_numpy() | scores.empty] = np.nan
        return profiles.set_axis(names)
