"""How each provider labels, taints and equips its nodes. A pool may override any field."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict


class Profile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    gpu_resource: str = "nvidia.com/gpu"
    gpu_labels: list[str] = ["nvidia.com/gpu.product", "amd.com/gpu.product-name"]  # they name the GPU's model
    pool_labels: list[str] = ["slipway/pool"]
    spot_labels: dict[str, str] = {}  # any one marks a spot node; the first is what a spot pool asks for
    taints: list[str] = ["nvidia.com/gpu", "amd.com/gpu"]  # keys that the pool's pods tolerate
    spot_taints: list[str] = []
    network_resources: dict[str, str] = {}  # for each replica that has GPUs
    capabilities: list[str] = []
    zoned: bool = False  # every node has a zone label, so a gang can be kept in one zone before its nodes exist
    pod_annotations: dict[str, str] = {}
    pod_labels: dict[str, str] = {}
    identity_labels: dict[str, str] = {}  # for the pods of a team that has a workload identity

    def is_spot(self, labels: Mapping[str, str]) -> bool:
        return any(labels.get(key) == value for key, value in self.spot_labels.items())

    def selector(self, declared: Mapping[str, str], spot: bool) -> dict[str, str]:
        if spot and self.spot_labels and not self.is_spot(declared):
            return dict([*declared.items(), next(iter(self.spot_labels.items()))])
        return dict(declared)

    def tolerated(self, spot: bool) -> list[str]:
        return self.taints + self.spot_taints if spot else self.taints


_KARPENTER_SPOT = {"karpenter.sh/capacity-type": "spot"}

PROVIDERS = {
    "onprem": Profile(),
    "eks": Profile(
        zoned=True,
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
        gpu_labels=["cloud.google.com/gke-accelerator"],
        pool_labels=["cloud.google.com/gke-nodepool"],
        spot_labels={"cloud.google.com/gke-spot": "true"},
        spot_taints=["cloud.google.com/gke-spot"],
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


def profile_of(provider: str, overrides: Mapping[str, Any]) -> Profile:
    return Profile.model_validate(PROVIDERS[provider].model_dump() | dict(overrides))
