"""Nuclei that were measured twice: their RNA labels them, and they teach the other assay."""

from scbridge._bridge.checks import refuse_misplaced
from scbridge._bridge.pairs import Pairs, with_pairs
from scbridge._bridge.partner import Partner
from scbridge._bridge.teaching import teach

__all__ = ["Pairs", "Partner", "refuse_misplaced", "teach", "with_pairs"]
