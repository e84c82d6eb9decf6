"""`python -m portal.sandbox.conda PREFIX SPEC...` installs from conda-forge.

It is a process of its own so that the installer's threads and event loop stay out of the caller.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

from portal.sandbox import cache


async def _install(prefix: Path, specs: list[str]) -> None:
    downloads = cache.root() / "conda"
    gateway = Gateway(cache_dir=downloads / "index")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=downloads / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
    os._exit(0)  # the installer's native threads may outlive an orderly shutdown of the interpreter
