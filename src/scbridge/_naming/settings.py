"""The numbers that the stages before a model's own network take."""

from dataclasses import dataclass

from scbridge._keys import MAX_NOVELTY


@dataclass(frozen=True, kw_only=True)
class NamingSettings:
    """How a query is viewed and named. Everything else about the namer was learnt.

    Attributes
    ----------
    n_components
        The size of the query's own PCA or LSI.
    variance_floor
        The share of the mean feature's variance that is added to each before it is scaled.
    n_scores
        The most directions among the genes that a cell is scored on.
    n_axes
        How many of those are directions of variation within the reference's types.
    max_clusters, cluster_growth
        A query of n cells is cut into 2 × n ^ `cluster_growth` clusters, or at most so many.
    n_cuts
        How often it is cut, each time into fewer clusters and on fewer genes. Their
        names are averaged.
    n_genes, max_types
        The most genes and types that the clusters are compared with. The likeliest are kept.
    n_neighbors, graph_cells
        The number of each cell's neighbours, and the most cells among which they are looked for.
    batch_passes
        How often the batches' shifts are estimated. They and the types each need the other.
    batch_contrast, batch_purity
        A batch is shifted only if its types differ by at least this share of the usual variance,
        and if no type holds more than this share of it.
    max_novelty
        A cluster is novel if its chance of "none of these" is above this.
    group_gap, stray_cells
        Clusters are separate if their means are this many standard deviations apart; the halves
        of an even continuum are 3.5 apart. A group of fewer cells joins the nearest one.
    failed_share
        A transfer has failed if under this share is confident, and "none of these" is the
        likeliest answer for most cells.
    shallow_share
        A cell with under this share of its batch's median depth is too shallow to be called novel.
    pupil_steps
        The most steps in which a linear classifier learns the namer's answers.
    """

    n_components: int = 30
    variance_floor: float = 0.3
    n_scores: int = 96
    n_axes: int = 10
    max_clusters: int = 100
    cluster_growth: float = 0.45
    n_cuts: int = 4
    n_genes: int = 2_000
    max_types: int = 300
    n_neighbors: int = 15
    graph_cells: int = 4_000
    batch_passes: int = 2
    batch_contrast: float = 0.05
    batch_purity: float = 0.8
    max_novelty: float = MAX_NOVELTY
    group_gap: float = 5.0
    stray_cells: int = 10
    failed_share: float = 0.05
    shallow_share: float = 0.3
    pupil_steps: int = 40
