"""Format 1, of release 0.1.0, as today's schemas. No other module knows of it.

That format stored the fitting code's own objects, and its predictions also read constants that it
did not store. This module restates that release's arithmetic as steps, with those constants, and
must not follow any change to the method.
"""

from types import SimpleNamespace as Stored
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scbridge._data.columns import Classes
from scbridge._data.genes import GeneMap, Genes
from scbridge._data.layout import Layout, Source
from scbridge._mapping.markers import rank_group_markers
from scbridge._moments import Moments
from scbridge._saved.interpreter import Predictor, Step, steps
from scbridge._saved.run import Run, Summary
from scbridge._saved.stepped import SteppedModule
from scbridge.reference._profiles import Profiles

_TINY = 1e-8
_COUNTED = steps.TOTALS - steps.MITOCHONDRIAL
_MOST_UNRELIABLE = 0.9921875


def _unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: _unpack(item) for key, item in value.items()}
    kind = items.pop("__type__", None)
    if kind == "ndarray":
        return items["values"]
    if kind == "DataFrame":
        return pd.DataFrame(items["columns"])
    return items if kind is None else Stored(**items)


def _log_normalized(totals: Step, target: float = 1e4) -> Step:
    return steps.log1p(steps.GENES * (target / steps.maximum(totals, _TINY)))


def _normalized(normalizer: Stored) -> Step:
    if normalizer.scale == "normalized":
        return steps.GENES
    if normalizer.assay != "protein":
        return _log_normalized(_COUNTED, normalizer.target)
    logged, measured = steps.log1p(steps.GENES), normalizer.measured
    return (logged - logged @ (measured / measured.sum())) * measured


def _without_batches(scores: Step, offsets: dict[str, np.ndarray]) -> Step:
    return (
        scores - steps.batches(offsets) @ np.array(list(offsets.values())) if offsets else scores
    )


def _adapt(adapter: Stored, source: Source) -> Stored:
    """Give a query's `aligned` places, its `own` view and its relative `depth`."""
    values = _normalized(adapter.normalizer)
    structure = adapter.scorer.structure
    denoiser = adapter.denoiser

    def linear(loadings: np.ndarray) -> Step:
        return values @ loadings + steps.MISSING * adapter.gene_means @ loadings

    if structure is None:
        own = steps.STRUCTURE
    elif structure.lsi:
        counts = steps.PEAKS if source.peaks else steps.GENES
        weighted = steps.log1p(counts) * structure.weights
        own = weighted * (steps.row_norm(weighted) ** 2 + _TINY) ** -0.5 @ structure.components
    else:
        own = linear(structure.weights[:, None] * structure.components)
    depth = (
        _COUNTED if adapter.normalizer.scale == "counts" else steps.DETECTED
    ) / adapter.median_depth
    trend = steps.join(1, steps.log(steps.maximum(depth, 1e-2))) @ adapter.correction.trend
    raw = steps.join(linear(adapter.scorer.loadings), own)
    corrected = _without_batches(raw - trend, adapter.correction.batch_offsets)

    n, n_structure = denoiser.n_axes, len(denoiser.structure_mean)
    genes, own = corrected[:, :n], corrected[:, n : n + n_structure]
    own = (steps.unit_rows(own) if denoiser.unit_length else own) - denoiser.structure_mean
    view = steps.join(own, genes[:, : denoiser.n_contrasts]) / denoiser.own_scale
    if denoiser.slopes is not None:
        predicted = own @ denoiser.slopes
        genes = predicted + 0.2 * (genes - predicted)
    return Stored(aligned=genes / adapter.composition.gain + adapter.origin, own=view, depth=depth)


def _blend(blend: Stored, places: Step, weights: Step) -> Step:
    moved, weights = places, weights * (weights > 1e-4)
    for k, linear in enumerate(blend.maps):
        target = (places - blend.query_centres[k]) @ linear + blend.reference_centres[k]
        moved = moved + weights[:, [k]] * (target - places)
    return moved


def _upper(mixture: Stored, values: Step) -> Step:
    scaled = (values - mixture.low) / (mixture.high - mixture.low + _TINY)
    constant = np.log(mixture.weights) - np.log(mixture.variances) / 2
    joint = constant - (scaled - mixture.means) ** 2 / (2 * mixture.variances)
    return steps.sigmoid(joint @ np.array([-1.0, 1.0]))


class _ScBridge:
    """The SCBRIDGE network of either recipe."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.weights = state["module"]["weights"]
        self.inputs = state["inputs"]
        self.outcome = state["outcome"]
        self.first = self.weights["shared.weight"].T

    def _encode(self, hidden: Step) -> Step:
        w = self.weights
        scale = w["encoder.0.weight"] / np.sqrt(w["encoder.0.running_var"] + 1e-5)
        hidden = (hidden + (w["shared.bias"] - w["encoder.0.running_mean"])) * scale
        z = (
            steps.maximum(hidden + w["encoder.0.bias"], 0) @ w["encoder.3.weight"].T
            + w["encoder.3.bias"]
        )
        n = len(w["encoder.3.bias"])
        z = z - steps.row_sum(z) / n
        return z / (steps.row_norm(z) ** 2 / n + 1e-5) ** 0.5

    def _logits(self, z: Step) -> Step:
        return (
            steps.maximum(z, 0) @ self.weights["classifier.1.weight"].T
            + self.weights["classifier.1.bias"]
        )

    def _reliability(self, z: Step, logits: Step) -> Step:
        fit = self.outcome.reliability
        prototypes = fit.prototypes / (np.linalg.norm(fit.prototypes, axis=1)[:, None] + _TINY)
        close = _upper(fit.similarity, steps.row_max(steps.unit_rows(z) @ prototypes.T))
        return close * (1 - _upper(fit.loss, 0 - steps.log(steps.row_max(steps.softmax(logits)))))

    def of_genes(self, side: int) -> Step:
        """Embed one side of the paper recipe; the reference is side 0."""
        scaler = self.inputs[side]
        if scaler.logged:
            values = steps.GENES
        elif scaler.idf is None:
            values = _log_normalized(steps.TOTALS)
        else:
            values = steps.GENES * scaler.idf
            values = values * (steps.row_norm(values) ** 2 + _TINY) ** -0.5
        return self._encode(values * scaler.factors @ self.first - scaler.means @ self.first)

    def of_latent(self) -> Step:
        """Embed places in the reference's space."""
        shared = steps.LATENT @ self.inputs.whitener
        return self._encode(shared @ self.first) + shared @ self.inputs.skip[: len(self.first)]

    def query(self, i: int, cells: Stored) -> dict[str, Step]:
        """Give one query's embedding and logits, and its further columns."""
        if isinstance(self.inputs, list):
            z = self.of_genes(i + 1)
            logits = self._logits(z)
            reliability = self._reliability(z, logits)
            novelty = steps.minimum(1 - reliability, _MOST_UNRELIABLE)
            return {
                "embedding": z,
                "logits": logits,
                "reliability": reliability,
                "novelty": novelty,
            }
        inputs, n = self.inputs, len(self.first)
        rows = np.r_[:n, n + ([0, *inputs.ends])[i] : n + inputs.ends[i]]
        x = steps.join(cells.aligned @ inputs.whitener, cells.own, 1)
        z = self._encode(x @ np.vstack([self.first, self.weights["private"]])[rows])
        logits = self._logits(z) + inputs.offsets[i]
        skip = np.pad(inputs.skip, ((0, n + inputs.ends[-1] - len(inputs.skip)), (0, 0)))
        embedding = _blend(self.outcome.blends[i], z + x @ skip[rows], steps.softmax(2 * logits))
        return {
            "embedding": embedding,
            "logits": logits,
            "reliability": self._reliability(z, logits),
        }

    def record(self) -> dict[str, Any]:
        """Give the rounds and the mixtures."""
        mixtures = {
            name: vars(getattr(self.outcome.reliability, name)) | {"density": density}
            for name, density in self.outcome.histograms.items()
        }
        return {"rounds": self.outcome.rounds, "mixtures": mixtures}


class _GcnSc:
    """The GCNSC networks of either recipe."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.weights, self.space = state["module"]["weights"], state["space"]
        self.graphs, self.factors = state["graphs"], state["factors"]
        self.published = state["module"]["arguments"]["published"]

    def _embed(self, places: Step) -> Step:
        if self.factors is None:
            return places
        if self.published:
            return steps.factorize(places, self.factors.components, 100)
        halves = steps.maximum(steps.join(places, 0 - places), 0)
        return steps.unit_rows(steps.factorize(halves, self.factors.components, 100))

    def _logged(self, side: int) -> Step:
        values = steps.GENES if self.space.normalized[side] else _log_normalized(steps.TOTALS)
        return steps.maximum(values[:, self.space.genes], 0)

    def of_genes(self, side: int) -> Step:
        """Embed the reference of the paper recipe. Imputing it would need the other cells."""
        return self._embed(self._logged(side))

    def of_latent(self) -> Step:
        """Embed places in the reference's space."""
        return self._embed(steps.LATENT * self.space.scales)

    def _networks(self, i: int, x: Step) -> list[Step]:
        graph, n = self.graphs[i], len(self.graphs[i].features)
        scales = (1 + np.bincount(graph.edges[0], minlength=n)) ** -0.5
        rows, columns = np.hstack([graph.edges, np.tile(np.arange(n), (2, 1))])
        adjacency = sparse.csr_matrix((scales[rows] * scales[columns], (rows, columns)), (n, n))
        stored, spatial = adjacency @ graph.features, graph.features[:, : graph.n_spatial]
        links = steps.neighbours(x[:, : graph.n_spatial], spatial, graph.radii, graph.k)
        own = 1 / (1 + steps.row_sum(links))
        links = links * own**0.5 * scales
        mixed, outputs = links @ graph.features + own * x, []
        for kind in ("movers", "labellers"):
            parts = ("first_weight", "first_bias", "second_weight", "second_bias")
            w1, b1, w2, b2 = (self.weights[f"{kind}.{i}.{part}"] for part in parts)
            of_stored = np.maximum(stored @ w1 + b1, 0) @ w2
            outputs.append(links @ of_stored + own * (steps.maximum(mixed @ w1 + b1, 0) @ w2) + b2)
        return outputs

    @staticmethod
    def _mixture_logits(mixture: Stored, aligned: Step) -> Step:
        fit, centroids = mixture.composition, mixture.centroids
        axes = fit.gain * centroids
        offsets, lengths = axes - fit.shares @ axes, (axes**2).sum(axis=1) + _TINY
        scores = fit.gain * (aligned[:, : centroids.shape[1]] - fit.shares @ centroids)
        # Each cell's own squared length is the same for all types, and is left out.
        distances = (offsets**2).sum(axis=1) - scores @ (2 * offsets.T)
        along = (scores @ axes.T - (offsets * axes).sum(axis=1)) ** 2 / lengths
        stretched = fit.variance + 0.15**2 * lengths
        cost = (
            (distances - along) / fit.variance
            + along / stretched
            + np.log(stretched / fit.variance)
        )
        logits = np.log(fit.shares + 1e-4) - cost / 2
        return logits - steps.row_max(logits)

    def query(self, i: int, cells: Stored) -> dict[str, Step]:
        """Give one query's embedding and logits."""
        if self.published:
            places, logits = self._networks(i, self._logged(i + 1))
            return {"embedding": self._embed(steps.maximum(places, 0)), "logits": logits}

        def chances(logits: Step) -> Step:
            return steps.LABELS + (1 - steps.row_sum(steps.LABELS)) * steps.softmax(logits)

        space, mixture = self.space, self.space.mixtures[i]
        first = self._mixture_logits(mixture, cells.aligned)
        places, logits = self._networks(
            i, steps.join(cells.own, (cells.aligned - mixture.origin) * space.scales)
        )
        places = places + _blend(
            space.first_blends[i], cells.aligned * space.scales, chances(first)
        )
        logits = logits + 0.4 * first
        return {
            "embedding": self._embed(_blend(space.last_blends[i], places, chances(logits))),
            "logits": logits,
        }

    def record(self) -> dict[str, Any]:
        """Give nothing: this model adds nothing to the record."""
        return {}


def _predictor(network: _ScBridge | _GcnSc, i: int, fit: Stored, source: Source) -> Predictor:
    cells, clusters, calibration = _adapt(fit.adapter, source), fit.novelty, fit.calibration
    outputs = network.query(i, cells)
    factor = calibration.sharpness * steps.clip(2 * cells.depth, 0.01, 1) ** 0.5
    probabilities = steps.softmax(outputs.pop("logits") * factor)
    if calibration.doubt is not None:
        probabilities = probabilities @ calibration.doubt

    centres = clusters.centres
    closeness = cells.own[:, : centres.shape[1]] @ (2 * centres.T) - (centres**2).sum(axis=1)
    novelty = steps.softmax(closeness / clusters.width) @ clusters.scores
    if "novelty" in outputs:
        novelty = novelty if clusters.failed else outputs["novelty"]
        known = 1 - (novelty > _MOST_UNRELIABLE)
    else:
        known = steps.sigmoid((0.27 - novelty) / 0.01)
    return Predictor(
        outputs
        | {
            "probabilities": probabilities,
            "novelty": novelty,
            "known": known,
            "group": steps.top(closeness) @ clusters.groups,
            "shallow": (0.3 - cells.depth > 0) * (not clusters.failed),
        }
    )


def _summary(fit: Stored, genes: list[str]) -> Summary:
    used, groups = fit.adapter.gene_spread > 0, Moments(**vars(fit.groups))
    return Summary(
        genes=np.arange(len(genes)),
        used=used,
        types=Moments(**vars(fit.types)),
        group_markers=rank_group_markers(groups, np.array(genes, dtype=object), used),
        split_types=pd.DataFrame(
            columns=["cell_type", "cells", "other_cells", "raised", "lowered"]
        ),
        failed=fit.novelty.failed,
        levels_unrelated=fit.adapter.abundance_correlation < 0.03,
        largest_share=float(fit.adapter.composition.shares.max()),
    )


def _source(stored: Stored) -> Source:
    values: dict[str, Any] = vars(stored) | {"gene_map": GeneMap(**vars(stored.gene_map))}
    return Source(**values)


def migrate(content: dict[str, Any]) -> Run:
    """Turn the content of a file into a model that gives the same results."""
    saved = Stored(**_unpack(content))
    layout = Layout(
        _source(saved.layout.reference),
        [_source(query) for query in saved.layout.queries],
        Genes(**vars(saved.layout.genes)),
        Classes(**vars(saved.layout.classes)),
        saved.layout.unlabelled,
    )
    space, sample = saved.reference.projection, saved.reference.cells
    weights = space.weights[:, None]
    axes = np.divide(space.basis, weights, out=np.zeros_like(space.basis), where=weights > 0).T
    profiles = Profiles(
        space.assay,
        space.scale,
        space.sizes,
        space.means,
        space.variances,
        axes,
        sample.aligned,
        sample.labels,
    )
    network = (_ScBridge if saved.model == "SCBRIDGE" else _GcnSc)(saved.state)
    embedder = None
    if saved.parameters["recipe"] == "paper":
        of_reference = {"embedding": network.of_genes(0)}
    else:
        embedder, loadings = Predictor({"embedding": network.of_latent()}), space.basis * weights
        placed = (
            _normalized(saved.reference.normalizer) @ loadings
            - profiles.moments.balance @ space.means @ loadings
        )
        of_reference = embedder.applied_to(latent=_without_batches(placed, space.batch_offsets))
    predictors = {
        "reference": None if saved.reused else Predictor(of_reference),
        "embedder": embedder,
    }
    for i, fit in enumerate(saved.fits):
        predictors[f"query{i}"] = _predictor(network, i, fit, layout.queries[i])
    return Run(
        model=saved.model,
        layout=layout,
        profiles=profiles,
        module=SteppedModule(predictors, profiles),
        summaries=[_summary(fit, layout.genes.names) for fit in saved.fits],
        registry=saved.registry,
        parameters=saved.parameters,
        hyperparameters={k: v for k, v in saved.parameters.items() if v is not None},
        key=saved.key,
        provenance=saved.run,
        thresholds=vars(saved.thresholds),
        # Its novelty was on another scale, so that cut means nothing to a later training.
        chosen_thresholds={"min_confidence": saved.thresholds.min_confidence},
        history={name: table[name].tolist() for name, table in saved.history.items()},
        record=network.record(),
    )
