"""containerd and BusyBox, which conda-forge lacks. They are unpacked into the cache; nothing is installed."""

import logging
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from portal.sandbox import cache
from portal.sandbox.errors import SandboxError
from portal.sandbox.processes import run

log = logging.getLogger(__name__)

_PACKAGES = ["containerd", "busybox-static"]
_PROGRAMS = ["containerd", "containerd-shim-runc-v2", "ctr", "busybox"]


def binaries() -> Path:
    """The folder that holds the programs."""
    return cache.entry("runtime", _PROGRAMS, _download if shutil.which("apt-get") else _copy)


def unpack(packages: list[str], root: Path, title: str) -> None:
    """Put the files of these packages, and not of their dependencies, under `root`."""
    with tempfile.TemporaryDirectory(dir=root) as name:
        scratch = Path(name)
        (scratch / "lists/partial").mkdir(parents=True)
        # With lists of its own and no hooks, apt needs no root and leaves the system's state alone.
        hooks = [f"#clear APT::Update::{hook};" for hook in ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")]
        settings = [f'Dir::State::Lists "{scratch}/lists";', f'Dir::Cache "{scratch}";', 'Acquire::Languages "none";']
        (scratch / "apt.conf").write_text("\n".join([*hooks, *settings, ""]))
        apt = ["apt-get", "-q", "-c", str(scratch / "apt.conf")]
        with suppress(SandboxError):  # one broken source among several does not matter
            run(*apt, "update")
        run(*apt, "download", *packages, cwd=scratch, doing=f"Downloading {title} with apt")
        for package in scratch.glob("*.deb"):
            run("dpkg", "-x", package, root)


def _download(folder: Path) -> None:
    log.info("Downloading containerd and BusyBox (first start only)")
    with tempfile.TemporaryDirectory(dir=folder) as root:
        unpack(_PACKAGES, Path(root), " and ".join(_PACKAGES))
        _copy(folder, f"{root}/usr/bin:{root}/bin")


def _copy(folder: Path, search_path: str | None = None) -> None:
    for program in _PROGRAMS:
        found = shutil.which(program, path=search_path)
        if not found:
            raise SandboxError(f"{program} was not found. Install your system's containerd and busybox packages.")
        shutil.copy(found, folder)
