"""How a provider labels, taints and equips its nodes, and what a site requires of pods. Pure.

A cluster may override any field of its provider's profile, and a pool any field of its cluster's.
"""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from jobs.workloads.target import HostMounts, Sidecar
from slipway.spec import FRAMEWORKS, fields, values
from slipway.spec.base import Model
from slipway.spec.rules import reserved_variables
from slipway.text import shown

_KARPENTER_SPOT = {"karpenter.sh/capacity-type": "spot"}
# The starts of labels that only Karpenter's nodes have, and of those that only node groups have.
# EKS Auto Mode and AKS's node auto-provisioning are Karpenter.
_KARPENTER_LABELS = ("karpenter.", "eks.amazonaws.com/compute-type", "eks.amazonaws.com/instance-")
_NODE_GROUP_LABELS = (
    *("eks.amazonaws.com/nodegroup", "eks.amazonaws.com/capacityType", "alpha.eksctl.io/nodegroup-name"),
    *("kubernetes.azure.com/agentpool", "agentpool"),
)


def _ratio(value: object) -> float:
    try:
        if 1 <= (ratio := float(values.text(value))) <= 100:
            return ratio
    except ValueError:
        pass
    raise ValueError(f"Expected a multiple of the request, from 1 to 100, not {shown(value)}.")


def _unreserved(env: dict[str, str]) -> dict[str, str]:
    if taken := sorted(env.keys() & {name for framework in FRAMEWORKS for name in reserved_variables(framework)}):
        raise ValueError(f"Slipway sets {taken[0]} itself. Remove it.")
    return env


def _distinct(sidecars: tuple[Sidecar, ...]) -> tuple[Sidecar, ...]:
    if len({sidecar.name for sidecar in sidecars}) < len(sidecars):
        raise ValueError("Two sidecars have the same name.")
    return sidecars


_Texts = Annotated[list[Annotated[fields.Text, AfterValidator(str.strip)]], BeforeValidator(values.items)]
_TextMap = dict[str, fields.Text]
_Env = Annotated[fields.Env, AfterValidator(_unreserved)]
_ObjectName = Annotated[str, fields.matching(r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?)?", "a name such as nvidia")]
_Id = Annotated[int, fields.whole(0, 2**31 - 1)]
_Ratio = Annotated[float, fields.Typed(_ratio)]


class Level(Model):
    """One level of a pool's topology. Nodes with the same value of its label are close to each other."""

    name: fields.Slug = Field(description="What jobs call the level, such as rack.")
    label: fields.Text = Field(description="The node label.")


def _distinct_levels(levels: tuple[Level, ...]) -> tuple[Level, ...]:
    names = ["zone", "node", *(level.name for level in levels)]
    if len(set(names)) < len(names):
        raise ValueError("Each level needs a name of its own, other than zone and node.")
    return levels


def _levels(labels: Mapping[str, str]) -> tuple[Level, ...]:
    return tuple(Level(name=name, label=label) for name, label in labels.items())


_NVLINK = {"nvlink": "nvidia.com/gpu.clique"}
_TOPOGRAPH = {f"tier-{tier}": f"fabric.topograph.run/tier-{tier}" for tier in (2, 1, 0)}
_EKS_LAYERS = {f"layer-{layer}": f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3)}
_GKE_BLOCKS = {name: f"cloud.google.com/gce-topology-{name}" for name in ("block", "subblock", "host")}
_Topology = Annotated[tuple[Level, ...], BeforeValidator(values.items), AfterValidator(_distinct_levels)]


class Profile(Model):
    gpu_resource: fields.Text = "nvidia.com/gpu"
    gpu_labels: _Texts = ["nvidia.com/gpu.product", "amd.com/gpu.product-name"]  # they name the GPU's model
    pool_labels: _Texts = ["slipway/pool"]
    spot_labels: _TextMap = {}  # any one marks a spot node
    taints: _Texts = ["nvidia.com/gpu", "amd.com/gpu"]  # keys that the pool's pods tolerate
    spot_taints: _Texts = []
    zoned: fields.Flag = False  # every node has a zone label
    autopilot: fields.Flag = False  # GKE chooses each pod's node, and keeps GPU nodes for pods with GPUs
    topology: _Topology = _levels(_TOPOGRAPH | _NVLINK)  # widest first

    # Types of node conditions, in which * stands for any text.
    unhealthy_if_true: _Texts = [
        *("KernelDeadlock", "ReadonlyFilesystem", "ContainerRuntimeUnhealthy", "KubeletUnhealthy"),
        *("Gpu*Watch", "SysLogsXIDError", "SysLogsGPUFallenOff"),  # NVSentinel
        "XidCriticalError",  # GKE's device plugin
    ]
    unhealthy_if_false: _Texts = ["AcceleratedHardwareReady", "KernelReady", "NetworkingReady", "StorageReady"]  # EKS
    notice_taints: _Texts = [  # keys that say that the node is about to go
        "karpenter.sh/disrupted",
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/asg-lifecycle-termination",
        "aws-node-termination-handler/scheduled-maintenance",
        "cloud.google.com/impending-node-termination",
    ]
    probe_image: fields.Image | None = None
    probe_command: fields.Command = None

    pod_annotations: _TextMap = {}
    pod_labels: _TextMap = {}
    identity_labels: _TextMap = {}  # for the pods of a team that has a workload identity
    runtime_class: _ObjectName = ""
    priority_class: _ObjectName = ""
    env: _Env = {}
    append_env: _Env = {}
    cpu_limit_ratio: _Ratio | None = None
    memory_limit_ratio: _Ratio | None = None

    restricted: fields.Flag = False
    run_as_user: _Id | None = None
    run_as_group: _Id | None = None
    fs_group: _Id | None = None
    capabilities: _Texts = []

    network_min_gpus: Annotated[int, fields.whole(0, 1024)] = 1
    network_resources: _TextMap = {}
    network_annotations: _TextMap = {}
    host_mounts: HostMounts = ()
    sidecars: Annotated[tuple[Sidecar, ...], BeforeValidator(values.items), AfterValidator(_distinct)] = ()

    @property
    def needs_privileged(self) -> bool:
        """Whether its pods exceed the Pod Security level `baseline`."""
        return bool(self.capabilities or self.host_mounts) or any(
            sidecar.capabilities or sidecar.host_mounts for sidecar in self.sidecars
        )

    def is_spot(self, labels: Mapping[str, str]) -> bool:
        return any(labels.get(key) == value for key, value in self.spot_labels.items())

    def own_spot_labels(self, selector: Mapping[str, str]) -> dict[str, str]:
        """Those of the scaler that the selector points to. EKS Auto Mode makes no node for a pod that names another."""
        of_karpenter = is_karpenter(selector)
        if not of_karpenter and not _has_any(selector, _NODE_GROUP_LABELS):
            return self.spot_labels
        own = {key: value for key, value in self.spot_labels.items() if is_karpenter([key]) == of_karpenter}
        return own or self.spot_labels

    def selector(self, declared: Mapping[str, str], spot: bool) -> dict[str, str]:
        if spot and self.spot_labels and not self.is_spot(declared):
            return dict([*declared.items(), next(iter(self.own_spot_labels(declared).items()))])
        return dict(declared)

    def tolerated(self, spot: bool) -> list[str]:
        return self.taints + self.spot_taints if spot else self.taints


def is_karpenter(selector: Iterable[str]) -> bool:
    return _has_any(selector, _KARPENTER_LABELS)


def _has_any(keys: Iterable[str], starts: tuple[str, ...]) -> bool:
    return any(key.startswith(starts) for key in keys)


PROVIDERS = {
    "onprem": Profile(),
    "eks": Profile(
        zoned=True,
        topology=_levels(_EKS_LAYERS | _NVLINK),
        gpu_labels=[
            "karpenter.k8s.aws/instance-gpu-name",
            "eks.amazonaws.com/instance-gpu-name",
            "k8s.amazonaws.com/accelerator",
            "nvidia.com/gpu.product",
        ],
        pool_labels=["eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool"],
        spot_labels={"eks.amazonaws.com/capacityType": "SPOT", **_KARPENTER_SPOT},
    ),
    "gke": Profile(
        zoned=True,
        topology=_levels(_GKE_BLOCKS),
        gpu_labels=["cloud.google.com/gke-accelerator"],
        pool_labels=["cloud.google.com/gke-nodepool"],
        spot_labels={"cloud.google.com/gke-spot": "true"},
        spot_taints=["cloud.google.com/gke-spot"],
        # GKE mounts the driver there, and leaves it to the image to look.
        append_env={"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"},
    ),
    "aks": Profile(
        zoned=True,
        gpu_labels=["karpenter.azure.com/sku-gpu-name", "nvidia.com/gpu.product"],
        pool_labels=["kubernetes.azure.com/agentpool", "karpenter.sh/nodepool"],
        spot_labels={"kubernetes.azure.com/scalesetpriority": "spot", **_KARPENTER_SPOT},
        taints=["sku", "nvidia.com/gpu", "amd.com/gpu"],
        spot_taints=["kubernetes.azure.com/scalesetpriority"],
        identity_labels={"azure.workload.identity/use": "true"},
    ),
}


def profile_of(provider: str, *overrides: Mapping[str, Any]) -> Profile:
    """Each override replaces whole fields of what comes before it."""
    return _merged(provider, json.dumps(overrides, default=dict))


@lru_cache(1024)  # each submission and launch asks for the profile of every pool
def _merged(provider: str, overrides: str) -> Profile:
    merged = PROVIDERS[provider].model_dump()
    for layer in json.loads(overrides):
        merged |= layer
    return Profile.model_validate(merged)
