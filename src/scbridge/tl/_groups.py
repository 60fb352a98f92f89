"""One label for each group of cells, with its evidence."""

import pandas as pd

from scbridge._results import Data, Results
from scbridge._review.groups import Review


def label_groups(
    mdata: Data, groupby: str | None = None, *, query: str | None = None, key: str | None = None
) -> pd.DataFrame:
    """Give each group, or each of your own clusters, its commonest label and the evidence.

    The cells keep their own labels, which are more accurate where a cluster mixes types.

    Parameters
    ----------
    mdata
        The MuData or AnnData that holds results. It is not changed.
    groupby
        A column of the query, such as ``"leiden"``. By default it is ``"scbridge_group"``. Cells
        without a value are left out.
    query
        The query, if there are several.
    key
        The prefix of the results. Needed only if there are several.

    Returns
    -------
    A row for each group, indexed by the values of `groupby`.

    ``label``, ``agreement``, ``runner_up``, ``runner_up_share``
        The two commonest labels, and the share of the cells that have each.
    ``confident``, ``cells``
        The share of the cells that have ``label`` as a confident call, and their number. The
        share is missing for a group that you named.
    ``confidence``, ``novelty``, ``depth``, ``top_batch_share``
        The mean confidence and novelty, the median depth, and the largest sample's share.
    ``versus``, ``genes_for``, ``genes_against``
        The next likeliest type, and the markers that the group shows of its label and of that
        type. For an unknown group they are its nearest type, its own genes, and nothing.
    ``own_genes``
        The genes that it has more of than its nearest type does.
    ``markers``
        Which of a type's most specific markers it has, for its label or nearest type and for a
        close second, as in ``"Inhibitory (2 of 10): GAD1, GAD2; OPC (0 of 10)"``.
    ``doubt``
        Why the group needs a look, or nothing if it needs none.
    """
    results = Results(mdata, key)
    review = Review(results, results.one_query(query), groupby)
    index = pd.Index([review.values[name] for name in review.names], name=review.groupby)
    return review.table().set_axis(index)
