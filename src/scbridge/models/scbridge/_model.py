"""The SCBRIDGE model."""

from typing import Any

import pandas as pd
from mudata import MuData

from scbridge.base import TransferModel
from scbridge.base._keywords import refuse
from scbridge.models.scbridge.default import DefaultRecipe
from scbridge.models.scbridge.paper import PaperRecipe


class SCBRIDGE(TransferModel):
    """Label a query, and embed it with the reference (after scBridge, Li et al. 2023).

    Parameters
    ----------
    mdata
        A MuData that `setup_mudata` has been called on.
    recipe
        ``"default"``, which is faster and more accurate, or ``"paper"``, the published method. To
        change any other hyperparameter, pass a :class:`~scbridge.models.scbridge.DefaultRecipe`
        or a :class:`~scbridge.models.scbridge.PaperRecipe`.
    novel_types
        For the paper recipe: add the structure loss, stop once 75% of the query is selected, and
        call the least reliable cells novel. The default recipe always looks for novel types.
    max_rounds
        The most rounds to run. By default 5, or 21 for the paper recipe.
    n_latent, n_hidden
        The width of the embedding, by default 64, and of the hidden layer, by default 128, or
        256 for the paper recipe.

    Examples
    --------
    >>> import scbridge
    >>> mdata = scbridge.datasets.simulate()
    >>> scbridge.SCBRIDGE.setup_mudata(mdata)
    >>> model = scbridge.SCBRIDGE(mdata)
    >>> model.train()
    >>> labels = mdata["atac"].obs["scbridge_label"]
    """

    recipes = (DefaultRecipe, PaperRecipe)

    def __init__(
        self,
        mdata: MuData,
        *,
        recipe: str | DefaultRecipe | PaperRecipe = "default",
        novel_types: bool = False,
        max_rounds: int | None = None,
        n_latent: int | None = None,
        n_hidden: int | None = None,
        **unsupported: Any,
    ) -> None:
        refuse(unsupported, "SCBRIDGE")
        chosen: dict[str, Any] = {
            "max_rounds": max_rounds,
            "n_latent": n_latent,
            "n_hidden": n_hidden,
        }
        if getattr(recipe, "name", recipe) == "paper":
            chosen["novel_types"] = novel_types or None
        super().__init__(mdata, recipe, **chosen)

    @property
    def rounds(self) -> pd.DataFrame:
        """What each round selected, and why training stopped."""
        return self._trained().record["rounds"].copy()
