"""Names of the results that a model writes."""

from dataclasses import dataclass

UNKNOWN = "Unknown"
#: The candidates of a cell that has too many to list.
UNDECIDED = "Undecided"
#: After a renaming, the columns with the model's label and with the name of a cell's group.
MODEL_LABEL, GIVEN_NAME = "model_label", "given_name"
STATUSES = ("confident", "ambiguous", "low_quality", "novel")
#: Where calls are cut, unless the user says otherwise.
MIN_CONFIDENCE, MAX_NOVELTY = 0.7, 0.5


@dataclass(frozen=True)
class ResultKeys:
    """Where the results of one run are, given its prefix."""

    prefix: str

    @property
    def embedding(self) -> str:
        """The `obsm` key of the joint embedding."""
        return f"X_{self.prefix}"

    @property
    def probabilities(self) -> str:
        """The `obsm` key of the cells × types probabilities."""
        return self.column("probabilities")

    def column(self, name: str) -> str:
        """Give the `obs` key of a result such as ``"label"``."""
        return f"{self.prefix}_{name}"
