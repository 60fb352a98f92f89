"""Nuclei that were measured twice: their RNA labels them, and they teach the other assay."""

from scbridge._bridge.joint import joint_predictor
from scbridge._bridge.pairs import Pairs, Partner, with_pairs
from scbridge._bridge.teaching import teach

__all__ = ["Pairs", "Partner", "joint_predictor", "teach", "with_pairs"]
