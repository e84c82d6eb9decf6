"""Whether this machine can run nodes, and how to become root for them."""

import logging
import os
import platform
import shutil
import subprocess
from pathlib import Path

from portal.sandbox.errors import SandboxError
from portal.sandbox.root.cgroups import Cgroup

log = logging.getLogger(__name__)


class CannotRunNodes(SandboxError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"This machine cannot run the sandbox's Kubernetes nodes: {cause}\n"
            "There are two other ways to try Slipway:\n"
            "  slipway sandbox --kubeconfig FILE   uses a cluster that you already have\n"
            "  docker compose up                   runs everything in Docker"
        )


def check() -> None:
    """Raise CannotRunNodes with the cause, before anything is downloaded."""
    if platform.system() != "Linux":
        raise CannotRunNodes(f"they need Linux, and this is {platform.system().replace('Darwin', 'macOS')}.")
    if os.geteuid() and shutil.which("sudo"):
        log.info("Kubernetes nodes need root for their namespaces and cgroups, so the clusters alone run under sudo.")
    trial = [*as_root(), "unshare", "--mount", "--net", "--pid", "--fork", "true"]
    if shutil.which("unshare") and (result := subprocess.run(trial, capture_output=True, text=True)).returncode:
        raise CannotRunNodes(f"namespaces cannot be made here ({result.stderr.strip()}).")


def as_root() -> list[str]:
    """What goes before a command that runs nodes. This may ask for a password."""
    try:
        # Under cgroup v2 systemd, where it runs, is the one to hand out a cgroup that can have children.
        needs_scope = Cgroup.own().is_unified and Path("/run/systemd/system").exists()
        if not needs_scope:
            Cgroup.own().nearest_with_controllers()
    except SandboxError as error:
        raise CannotRunNodes(str(error)) from error
    scope = ["systemd-run", "--scope", "--quiet", "--collect", "--property=Delegate=yes"] if needs_scope else []
    if os.geteuid() == 0:
        return scope
    if not shutil.which("sudo"):
        raise CannotRunNodes("they need root, and sudo is not installed.")
    if subprocess.run(["sudo", "true"]).returncode:
        raise CannotRunNodes("they need root, and sudo did not grant it.")
    return ["sudo", "--non-interactive", *scope]
