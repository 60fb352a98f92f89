"""Tables made from the results in a MuData, and your own names for them."""

from scbridge.tl._composition import compare_proportions
from scbridge.tl._groups import label_groups
from scbridge.tl._peaks import differential_peaks
from scbridge.tl._proportions import proportions
from scbridge.tl._rename import rename

__all__ = ["compare_proportions", "differential_peaks", "label_groups", "proportions", "rename"]
