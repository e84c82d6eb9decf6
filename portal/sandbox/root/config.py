"""One cluster's settings, which the supervisor passes to the processes that run as root."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from slipway.slowdown import SLOWDOWN

PAUSE_IMAGE = "slipway.test/pause:1"
UNINITIALIZED = "node.cluster.x-k8s.io/uninitialized"  # the taint of a node that has no labels or GPUs yet

# These addresses exist only inside a cluster's network namespaces. A node takes a free slot when it boots.
GATEWAY = "10.240.0.1"
API_PORT = 6443
SLOTS = range(2, 252)


def node_address(slot: int) -> str:
    return f"10.240.0.{slot}"


def pod_subnet(slot: int) -> str:
    return f"10.244.{slot}.0/24"


@dataclass(frozen=True)
class ClusterConfig:
    folder: Path  # the cluster's credentials, and the files through which the two sides talk
    logs: Path
    store: Path
    kubernetes: Path
    runtime: Path
    images: list[Path]  # folders of archives; the store of each adds to that of the one before
    go_runtime: dict[str, str]  # variables for Kubernetes and its runtime, which sudo would not let through
    minor_version: int  # of Kubernetes

    def save(self) -> Path:
        file = self.folder / "plan.json"
        file.write_text(json.dumps(asdict(self), default=str))
        return file

    @classmethod
    def load(cls, file: str) -> Self:
        fields = json.loads(Path(file).read_text())
        paths = {name: Path(value) for name, value in fields.items() if isinstance(value, str)}
        return cls(**fields | paths | {"images": [Path(folder) for folder in fields["images"]]})

    @property
    def env(self) -> dict[str, str]:
        path = f"{self.runtime}:{self.kubernetes}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        return {"PATH": path, "SLIPWAY_SLOWDOWN": str(SLOWDOWN), **self.go_runtime}

    @property
    def cgroup_file(self) -> Path:
        """Where the launcher says which cgroup holds the nodes."""
        return self.folder / "cgroup.json"

    @property
    def image_stores(self) -> list[Path]:
        return [folder / "store" for folder in self.images]
