"""The user's cache folder, which all sandboxes and test runs share."""

import hashlib
import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from portal.sandbox.files import locked


def root() -> Path:
    usual = "~/Library/Caches" if platform.system() == "Darwin" else "~/.cache"
    return Path(os.environ.get("XDG_CACHE_HOME") or usual).expanduser().resolve() / "slipway"


def entry(name: str, recipe: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, once for each recipe. A build that was interrupted starts over."""
    folder = root() / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    root().mkdir(parents=True, exist_ok=True)
    with locked(folder.with_suffix(".lock")):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            build(folder)
            complete.touch()
    return folder
