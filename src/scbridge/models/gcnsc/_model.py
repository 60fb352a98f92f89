"""The GCNSC model."""

from typing import Any

import numpy as np
from mudata import MuData

from scbridge._align.adapter import Cells
from scbridge._align.blend import Blend
from scbridge._align.linalg import unit_rows
from scbridge._checks import InputError
from scbridge.base import Inference, Runner, TrainingData, TransferModel
from scbridge.base._trainer import history_tables
from scbridge.models.gcnsc._default import DEFAULT, AlignedSpace, Imputation, Mixture
from scbridge.models.gcnsc._graph import Graph
from scbridge.models.gcnsc._module import GCNSCModule
from scbridge.models.gcnsc._nmf import Factors
from scbridge.models.gcnsc._paper import PAPER, GeneSpace
from scbridge.models.gcnsc._recipe import Outputs, Space
from scbridge.models.gcnsc._training_plan import GCNSCTrainingPlan, Task


def _nodes(labels: np.ndarray, limit: int | None, rng: np.random.Generator) -> np.ndarray:
    """Choose at most `limit` cells for the graph, those with a given label first."""
    order = rng.permutation(len(labels))
    return np.sort(order[np.argsort(labels[order] < 0, kind="stable")][:limit])


class GCNSC(TransferModel):
    """Label a query with graph networks trained on mutual neighbours (GCN-SC, Gao et al. 2023).

    Parameters
    ----------
    mdata
        A MuData that `setup_mudata` has been called on.
    recipe
        ``"default"``, which is faster and more accurate, or ``"paper"``, the published method.
    impute
        Whether to run scImpute on the reference. By default only in the paper recipe, and only
        if the reference holds RNA counts.
    graph
        Whether the networks mix each query cell with its mutual neighbours.
    nmf
        Whether to factorise the reference and the moved queries. Without it, they themselves are
        the embedding. The labels are the same either way.

    Examples
    --------
    >>> import scbridge
    >>> mdata = scbridge.datasets.simulate()
    >>> scbridge.GCNSC.setup_mudata(mdata)
    >>> model = scbridge.GCNSC(mdata)
    >>> model.train()
    >>> labels = mdata["atac"].obs["gcnsc_label"]
    """

    _state_types = (AlignedSpace, Imputation, Mixture, Blend, GeneSpace, Graph, Factors)
    _space: Space
    _graphs: list[Graph]
    _factors: Factors | None

    def __init__(
        self,
        mdata: MuData,
        *,
        recipe: str = "default",
        impute: bool | None = None,
        graph: bool = True,
        nmf: bool = True,
    ) -> None:
        super().__init__(mdata, recipe=recipe, impute=impute, graph=graph, nmf=nmf)
        source = self._layout.reference
        can_impute = source.assay == "rna" and source.scale == "counts"
        if impute and not can_impute:
            raise InputError(
                f"scImpute needs RNA counts, but modality {source.modality!r} holds "
                f"{source.assay} ({source.scale}). Leave out `impute`."
            )
        if impute is None:
            self.init_params_["impute"] = can_impute and recipe == "paper"

    def _fit_space(self, data: TrainingData) -> Space:
        if self.recipe == "paper":
            return GeneSpace.fit(data, self.init_params_["impute"])
        earlier = self._space if self._reused else None
        assert earlier is None or isinstance(earlier, AlignedSpace)
        return AlignedSpace.fit(data, self.init_params_["impute"], earlier)

    def _fit(self, data: TrainingData, runner: Runner) -> dict[str, list[np.ndarray]]:
        settings = PAPER if self.recipe == "paper" else DEFAULT
        k = settings.n_neighbors if self.init_params_["graph"] else 0
        self._space = space = self._fit_space(data)
        reference, rng = space.reference(data.reference.cells), np.random.default_rng(data.seed)
        self._graphs = []
        tasks: dict[str, list[Task]] = {"places": [], "types": []}
        for i, query in enumerate(data.queries):
            rows = _nodes(query.cells.labels, settings.max_nodes, rng)
            features, n_spatial = space.features(query.cells, i)
            graph = Graph.fit(features[rows], n_spatial, k)
            places, logits = (values[rows] for values in space.start(query.cells, i))
            lesson = space.lesson(data, reference, i, rows)
            self._graphs.append(graph)
            tasks["places"].append(Task(graph.whole, places, lesson.places))
            tasks["types"].append(Task(graph.whole, logits, lesson.types))

        self.module = GCNSCModule(
            [graph.features.shape[1] for graph in self._graphs],
            settings.n_hidden or reference.shape[1],
            reference.shape[1],
            data.n_classes,
            dropout=settings.dropout,
            published=settings.published,
        )
        options = {"lr": settings.lr, "weight_decay": settings.weight_decay} | runner.plan_kwargs
        plan = GCNSCTrainingPlan(self.module, tasks, runner.batch_size, data.seed, **options)
        runner.fit(plan, settings.epochs, usual_epochs=settings.epochs)
        self.history_ = history_tables(plan.records)

        found = [self._run_networks(query.cells, i) for i, query in enumerate(data.queries)]
        space.fit_finish(data, reference, found)
        if not self.init_params_["nmf"]:
            self._factors = None
        elif not self._reused:  # a new sample joins the embedding that the model already has
            moved = [space.finish(q.cells, i, found[i])[0] for i, q in enumerate(data.queries)]
            stacked = space.non_negative(np.vstack([reference, *moved]))
            self._factors = Factors.fit(stacked, space.rank, data.seed)
        return {}

    def _run_networks(self, cells: Cells, query: int) -> Outputs:
        neighbourhood = self._graphs[query].attach(self._space.features(cells, query)[0])
        return self.module.evaluate(query, neighbourhood, self._space.start(cells, query))

    def _embed(self, places: np.ndarray) -> np.ndarray:
        if self._factors is None:
            return places
        usage = self._factors(self._space.non_negative(places))
        # A row's length follows the strength of the signal, which differs between assays.
        return usage if self.recipe == "paper" else unit_rows(usage)

    def _infer(self, cells: Cells, query: int | None) -> Inference:
        if query is None:
            return Inference(self._embed(self._space.reference(cells)), np.empty((len(cells), 0)))
        places, logits = self._space.finish(cells, query, self._run_networks(cells, query))
        return Inference(self._embed(places), logits)

    def _state(self) -> dict[str, Any]:
        module = {"arguments": self.module.arguments, "weights": self.module.state_dict()}
        return {
            "module": module,
            "space": self._space,
            "graphs": self._graphs,
            "factors": self._factors,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.module = GCNSCModule(**state["module"]["arguments"])
        self.module.load_state_dict(state["module"]["weights"])
        self._space, self._graphs, self._factors = (
            state["space"],
            state["graphs"],
            state["factors"],
        )
