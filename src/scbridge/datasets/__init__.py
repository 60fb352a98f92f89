"""Simulated data, and public data and references that are downloaded on first use."""

from scbridge.datasets._atlas import atlas, atlases
from scbridge.datasets._simulate import simulate
from scbridge.datasets._snare_cortex import snare_cortex

__all__ = ["atlas", "atlases", "simulate", "snare_cortex"]
