"""The sandbox's two clusters, set up as an admin would set up real ones."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from portal.sandbox import cluster, debian, images, privileges, programs
from portal.sandbox.api import Object, is_ready
from portal.sandbox.cluster import Cluster
from portal.sandbox.home import TEAMS, Home
from portal.sandbox.processes import wait_until
from portal.sandbox.provider import loop
from portal.sandbox.provider.nodes import NODES
from portal.sandbox.root.config import ClusterConfig
from portal.sandbox.versions import KubernetesVersion
from slipway.slowdown import stretched

log = logging.getLogger(__name__)

_HERE = Path(__file__).parent
# A wheel carries deploy/ inside the package; a checkout has it beside.
_DEPLOY = _HERE.parent / "deploy" if (_HERE.parent / "deploy").is_dir() else _HERE.parents[1] / "deploy"


@contextmanager
def started(home: Home, version: KubernetesVersion) -> Iterator[list[Cluster]]:
    """Start `onprem` and `cloud`, without waiting for them."""
    kubernetes, runtime, archives = programs.kubernetes(version), debian.binaries(), images.archives()
    for team in TEAMS:
        if not (outputs := home.store / "outputs" / team).exists():
            outputs.mkdir(parents=True)
            outputs.chmod(0o777)  # a job's image may run as any user
    go_runtime = {name: os.environ[name] for name in ("GOGC", "GOMAXPROCS") if name in os.environ}
    shared = home.store, kubernetes, runtime, archives, go_runtime, version.minor
    configs = [ClusterConfig(home.cluster(name), home.path / "logs" / name, *shared) for name in ("onprem", "cloud")]
    as_root = privileges.as_root()
    log.info("Starting two Kubernetes %s clusters", version)
    if not configs[0].image_stores[-1].exists():
        log.info("Unpacking the images (first start only, about a minute)")
    with ExitStack() as stack:
        yield [stack.enter_context(cluster.started(config, as_root)) for config in configs]


@contextmanager
def configured(onprem: Cluster, cloud: Cluster) -> Iterator[Object]:
    """Yield what the seed needs to know, once both clusters can take jobs."""
    storage = [manifest for team in TEAMS for manifest in outputs_volume(team)]
    with onprem.connected(), loop.reconciling_onprem(onprem), cloud.connected():
        cloud.apply(
            _HERE / "provider/definitions.yaml", _DEPLOY / "access.yaml", _DEPLOY / "cluster-api.yaml", *storage
        )
        onprem.apply(_DEPLOY / "access.yaml", *storage)
        cloud.run(
            "wait", "--for=condition=Established", f"--timeout={stretched(30)}s", "customresourcedefinitions", "--all"
        )
        cloud.apply(_HERE / "provider/a100.yaml")
        node = _fixed_node(onprem)
        allocatable = {resource: node["status"]["allocatable"][resource] for resource in ("cpu", "memory")}
        with loop.reconciling_cloud(cloud, allocatable):
            yield {
                "kubeconfigs": {each.name: each.portal_kubeconfig() for each in (onprem, cloud)},
                "node": allocatable,
                "labels": loop.POOL_LABELS,
            }


def _fixed_node(onprem: Cluster) -> Object:
    def usable() -> list[Object]:
        onprem.check()
        return [node for node in onprem.api.items(NODES) if is_ready(node) and not node["spec"].get("taints")]

    wait_until(usable, f"node {loop.FIXED_NODE}", log=onprem.logs / f"{loop.FIXED_NODE}.log")
    return onprem.api.get(f"{NODES}/{loop.FIXED_NODE}")


def outputs_volume(team: str) -> list[Object]:
    namespace = f"{os.environ.get('SLIPWAY_NAMESPACE_PREFIX', 'slipway')}-{team}"
    size, shared = {"storage": "100Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = {
        "capacity": size,
        "hostPath": {"path": f"/store/outputs/{team}"},
        "claimRef": {"namespace": namespace, "name": "outputs"},
    }
    claim = {"resources": {"requests": size}, "volumeName": f"outputs-{team}"}
    manifests = [
        {"kind": "Namespace", "metadata": {"name": namespace}},
        {"kind": "PersistentVolume", "metadata": {"name": f"outputs-{team}"}, "spec": shared | volume},
        {
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": "outputs", "namespace": namespace},
            "spec": shared | claim,
        },
    ]
    return [{"apiVersion": "v1", **manifest} for manifest in manifests]
