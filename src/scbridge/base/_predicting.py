"""The methods of a trained model that give results and write nothing."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from scbridge._checks import InputError, show
from scbridge._data.joint import JointReader
from scbridge._data.manager import as_mudata
from scbridge.base import _scoring
from scbridge.base._calls import draw_calls
from scbridge.base._keywords import refuse
from scbridge.base._scoring import Scores
from scbridge.base._state import ModelState

Indices: TypeAlias = Sequence[int] | Sequence[bool] | np.ndarray | None


class PredictionMixin(ModelState):
    """Labels and embeds cells."""

    def _query_indices(self, query: str | None) -> list[int]:
        names = [source.modality for source in self._layout.queries]
        if query is not None and query not in names:
            raise InputError(f"`query` is {query!r}, but the model's queries are {show(names)}.")
        return [i for i, name in enumerate(names) if query in (None, name)]

    def _score(
        self,
        adata: MuData | AnnData | None,
        query: str | None,
        indices: Indices = None,
        batch_size: int | None = None,
    ) -> tuple[Scores, pd.Index]:
        run, chosen = self._trained(), self._query_indices(query)
        sources = [self._layout.queries[i] for i in chosen]
        if isinstance(adata, AnnData) and len(sources) > 1:
            raise InputError(
                f"The model has the queries {show(source.modality for source in sources)}. Say "
                "which one these cells are from with `query`."
            )
        mdata = None if adata is None else as_mudata(adata, sources[0].modality)
        readers = {i: self._reader(run.layout.queries[i], mdata) for i in chosen}
        try:
            return _scoring.score_queries(run, readers, indices, batch_size, check_sample=True)
        except _scoring.OtherSampleError:
            # A few rare cells of the model's own data may look like another sample, and are none.
            is_part = self.adata is not None and (adata is not None or indices is not None)
            if not is_part or not all(
                _scoring.are_fitted_cells(run, i, reader, self._reader(reader.source))
                for i, reader in readers.items()
            ):
                raise
        return _scoring.score_queries(run, readers, indices, batch_size, check_sample=False)

    def predict(
        self,
        adata: MuData | AnnData | None = None,
        soft: bool = False,
        *,
        indices: Indices = None,
        batch_size: int | None = None,
        query: str | None = None,
        **unsupported: Any,
    ) -> np.ndarray | pd.DataFrame:
        """Label query cells, without writing anything.

        A cell's result does not depend on the other cells that are passed with it.

        Parameters
        ----------
        adata
            Cells of the sample that the model was trained on; by default the model's own data.
            Features are matched by name. For another sample, see `load_query_data`.
        soft
            Whether to return probabilities instead of labels.
        indices
            The positions of the cells to label, or a mask. By default all.
        batch_size
            How many cells to read at a time. It bounds the memory, and changes no result.
        query
            One of several queries. By default all, one after another.

        Returns
        -------
        The labels, with ``"Unknown"`` where there is none, or a cells × types table.
        """
        refuse(unsupported, "predict")
        if np.ndim(soft):
            raise InputError("The second argument of `predict` is `soft`. Write `indices=`.")
        scores, names = self._score(adata, query, indices, batch_size)
        if soft:
            return pd.DataFrame(scores.probabilities, names, self._layout.answers.finest)
        calls = draw_calls(scores, self._layout.answers, self._trained().thresholds)
        return calls["label"].to_numpy(dtype=object)

    def _reference_of(self, adata: object) -> str | None:
        """Name the reference whose own AnnData this is, or a part or copy of it, if any."""
        if not isinstance(adata, AnnData) or not self._has_reference():
            return None
        mdata, references = self._data(), [s.modality for s in self._layout.references]
        names = references + [source.modality for source in self._layout.queries]
        found = [name for name in references if adata is mdata[name]] or [
            name for name in names if _scoring.is_part_of(adata, mdata[name])
        ]
        return found[0] if len(found) == 1 and found[0] in references else None

    def _embed_reference(
        self,
        adata: MuData | AnnData | None = None,
        indices: Indices = None,
        batch_size: int | None = None,
        name: str | None = None,
    ) -> np.ndarray:
        """Embed the cells of all references, one after another, or of the one with this `name`."""
        run, whole = self._trained(), self._layout.reference
        source = next((part for part in whole.parts if part.modality == name), whole)
        if not run.module.knows_reference:
            raise InputError(
                "This model came from `load_query_data`, and never saw the reference's counts. "
                "Ask the model that was trained on them."
            )
        reader = self._reader(source, None if adata is None else as_mudata(adata, source.modality))
        if source is not whole:
            reader = JointReader(whole, [reader])
        rows = None if indices is None else _scoring.as_rows(indices, len(reader))
        return _scoring.embed_reference(run.module, reader, rows, batch_size)

    def get_latent_representation(
        self,
        adata: MuData | AnnData | None = None,
        indices: Indices = None,
        *,
        batch_size: int | None = None,
        query: str | None = None,
        modality: str | None = None,
        **unsupported: Any,
    ) -> np.ndarray:
        """Give the joint embedding of query cells, or of the reference's.

        Parameters
        ----------
        adata, indices, batch_size, query
            As in `predict`. The reference's own AnnData gives the reference's embedding.
        modality
            The name of the reference or of a query. It means the same as `query`.
        """
        refuse(unsupported, "get_latent_representation")
        name, layout = modality or query or self._reference_of(adata), self._layout
        if name in {s.modality for s in layout.references} - {s.modality for s in layout.queries}:
            return self._embed_reference(adata, indices, batch_size, name)
        return self._score(adata, name, indices, batch_size)[0].embedding
