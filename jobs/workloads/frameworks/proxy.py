"""Keeps traffic between replicas away from an HTTP proxy.

A cluster may add proxy variables as it admits a pod, and an image may have its own. A NO_PROXY in the manifest would
replace theirs, or be replaced, so the peers are added inside the container.
"""

from jobs.workloads.launch import Launch
from jobs.workloads.names import Manifest
from jobs.workloads.shell import source

_LOCAL = "localhost,127.0.0.1,.svc,.cluster.local"  # for when no_proxy comes too late to be copied


def exempt_in_shell(launch: Launch) -> str:
    return f"slipway_peers={_peers(launch)}\n{source('no_proxy.sh')}"


def exempt_without_shell(launch: Launch, env: list[Manifest]) -> list[Manifest]:
    """gRPC has a list of its own, which it reads in place of no_proxy. Kubernetes copies no_proxy there if it can."""
    has_peers = len(launch.replicas) > 1 or launch.spec.framework == "jax"  # which connects to itself by name
    if not has_peers or any(variable["name"] == "no_grpc_proxy" for variable in env):
        return env
    return [*env, {"name": "no_grpc_proxy", "value": f"{_peers(launch)},{_LOCAL},$(no_proxy)"}]


def _peers(launch: Launch) -> str:
    outside_the_domain = [] if launch.has_service else launch.hosts(*launch.roles)
    return ",".join([f".{launch.name}", *outside_the_domain])
