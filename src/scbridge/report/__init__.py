"""A run as one HTML file, which opens with whether to trust it."""

from scbridge.report._page import render, write

__all__ = ["render", "write"]
