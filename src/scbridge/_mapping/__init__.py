"""One query against a reference: its side of a module, and the namer's answers for its cells."""

from scbridge._mapping.mapped import Mapped, map_query
from scbridge._mapping.side import Seen, Side

__all__ = ["Mapped", "Seen", "Side", "map_query"]
