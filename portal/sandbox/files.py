"""Files that hold credentials."""

import os
import secrets
import tempfile
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    """Write a file of mode 600, which a reader sees whole or not at all."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w") as file:
        file.write(text)
    Path(draft).replace(path)


def kept_secret(path: Path) -> str:
    """A random secret, made on first use."""
    if not path.exists():
        write_private(path, secrets.token_hex(32))
    return path.read_text().strip()
