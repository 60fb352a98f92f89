"""The `scbridge` command. It only parses arguments, and imports the rest when a command runs."""

from scbridge.cli._app import app, main

__all__ = ["app", "main"]
