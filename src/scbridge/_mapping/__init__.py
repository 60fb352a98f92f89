"""One query against a reference: what the namer makes of it, as steps for a model to use."""

from scbridge._mapping.mapped import Mapped, map_query

__all__ = ["Mapped", "map_query"]
