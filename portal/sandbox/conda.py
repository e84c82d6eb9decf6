"""`python -m portal.sandbox.conda PREFIX SPEC...` installs from conda-forge.

With `--versions PACKAGE...` it prints the versions that all of those packages have, the oldest first.
It is a process of its own so that the installer's threads and event loop stay out of the caller.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, Platform, VirtualPackage, install, solve

from portal.sandbox import cache


def _gateway() -> Gateway:
    return Gateway(cache_dir=cache.root() / "conda/index")


async def _install(prefix: Path, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, gateway=_gateway(), virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache.root() / "conda/packages", show_progress=False)


async def _print_versions(packages: list[str]) -> None:
    [records] = await _gateway().query(["conda-forge"], [Platform.current()], packages, recursive=False)
    versions = [{record.version for record in records if record.name.normalized == name} for name in packages]
    print(*sorted(set.intersection(*versions)), sep="\n", flush=True)


if __name__ == "__main__":
    first, *rest = sys.argv[1:]
    asyncio.run(_print_versions(rest) if first == "--versions" else _install(Path(first), rest))
    os._exit(0)  # the installer's native threads may outlive an orderly shutdown of the interpreter
