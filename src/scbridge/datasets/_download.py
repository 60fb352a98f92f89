"""Public files, downloaded once and verified on every use."""

import os
from pathlib import Path

import pooch

from scbridge._checks import InputError


def fetch(url: str, sha256: str, cache_dir: str | os.PathLike[str] | None, place: str) -> Path:
    """Give the file at this `place` in the cache, downloading it if it is missing or damaged."""
    cache = cache_dir or os.environ.get("SCBRIDGE_CACHE") or pooch.os_cache("scbridge")
    path = Path(cache).expanduser() / place
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", fname=path.name, path=path.parent))
    except OSError as error:
        raise InputError(
            f"Could not download {url} into {path.parent}: {error}. Check the connection and the "
            f"folder's permissions, or fetch that file elsewhere and save it as {path}."
        ) from error
    except ValueError as error:
        raise InputError(
            f"The download of {url} does not match its checksum and was discarded. Try again, or "
            f"put an intact copy in {path.parent}."
        ) from error
