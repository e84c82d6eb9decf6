"""Programs from conda-forge, installed into the cache on first use."""

import logging
import platform
import re
import sys
from pathlib import Path

from portal.sandbox import cache
from portal.sandbox.processes import run
from portal.sandbox.versions import DEFAULT, KubernetesVersion

log = logging.getLogger(__name__)

_SERVICES = ["postgresql 18.*", "redis-server", *(["util-linux"] if platform.system() == "Linux" else [])]
_KUBERNETES = [f"kubernetes-{part}" for part in ("server", "node", "client")]
_WITH_KUBERNETES = ["etcd 3.4.*", "coredns", "cni-plugins", "runc", "util-linux"]
_CONDA = [sys.executable, "-P", "-m", "portal.sandbox.conda"]


def services() -> Path:
    """The prefix that holds PostgreSQL and Redis."""
    return _environment("services", "PostgreSQL and Redis", _SERVICES)


def kubernetes(version: KubernetesVersion = DEFAULT) -> Path:
    """The prefix that holds Kubernetes, etcd, CoreDNS, runc and the CNI plugins. Linux only."""
    specs = [*(f"{package} {version}.*" for package in _KUBERNETES), *_WITH_KUBERNETES]

    def build(prefix: Path) -> None:
        log.info("Installing Kubernetes %s (first start only)", version)
        published = run(*_CONDA, "--versions", *_KUBERNETES, doing="Looking up Kubernetes on conda-forge")
        version.require_among(re.findall(r"^1\.\d+\.\d+$", published, re.MULTILINE))
        install(prefix, "Kubernetes", specs)

    return cache.entry("kubernetes", specs, build)


def prometheus() -> Path:
    """The prefix that holds Prometheus. conda-forge has none for Arm."""
    return _environment("prometheus", "Prometheus", ["prometheus 2.*"])


def install(prefix: Path, title: str, specs: list[str]) -> None:
    run(*_CONDA, prefix, *specs, doing=f"Installing {title} from conda-forge")


def _environment(name: str, title: str, specs: list[str]) -> Path:
    def build(prefix: Path) -> None:
        log.info("Installing %s (first start only)", title)
        install(prefix, title, specs)

    return cache.entry(name, specs, build)
