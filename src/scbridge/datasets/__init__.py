"""Example data: simulated, and a public data set that is downloaded on first use."""

from scbridge.datasets._simulate import simulate
from scbridge.datasets._snare_cortex import snare_cortex

__all__ = ["simulate", "snare_cortex"]
