"""All that an attempt's manifests are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from jobs.workloads import names
from jobs.workloads.names import Manifest
from jobs.workloads.target import Target
from slipway.spec import JobSpec


def needs_service(replicas: int, framework: str) -> bool:
    """A single replica finds itself in its hosts file. A Ray head has only been tried with a name in the DNS."""
    return replicas > 1 or framework == "ray"


@dataclass(frozen=True)
class Mount:
    claim: str
    sub_path: str
    path: str
    read_only: bool = False


@dataclass(frozen=True)
class ReplicaPlan:
    role: str
    index: int
    gpus: int
    cpu: int  # millicores
    memory: int  # bytes
    hostname: str = ""  # of the node that it is pinned to


@dataclass(frozen=True, kw_only=True)
class Launch:
    spec: JobSpec
    job_id: str
    attempt: int
    team: str
    installation: str
    namespace: str
    target: Target
    replicas: Sequence[ReplicaPlan]  # these count, not the spec's: the job may have been resized
    avoided_hostnames: Sequence[str] = ()  # for pods that are not pinned
    zone: str = ""
    bundle: bytes | None = field(default=None, repr=False)
    streamed_bytes: int = 0  # in place of a bundle: the size of the archive that the portal writes to the first pod
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    registry_logins: Mapping[str, str] = field(default_factory=dict, repr=False)  # host -> "user:password"
    token: str = field(default="", repr=False)  # the attempt's own, with which its replicas authenticate each other
    mounts: Sequence[Mount] = ()
    output_claim: str | None = None
    resume_from: str | None = None
    stop_grace: timedelta = timedelta(seconds=30)
    deadline: timedelta | None = None  # from the launch; Kubernetes then stops the pods, even if the portal is down
    helper_image: str = "busybox:1.37"

    @property
    def name(self) -> str:
        return names.object_name(self.job_id, self.attempt)

    @property
    def has_service(self) -> bool:
        return needs_service(len(self.replicas), self.spec.framework)

    @property
    def roles(self) -> list[str]:
        return [role for role in self.spec.roles if self.replicas_of(role)]

    @property
    def labels(self) -> dict[str, str]:
        return {
            names.JOB_LABEL: self.job_id,
            names.ATTEMPT_LABEL: str(self.attempt),
            names.TEAM_LABEL: self.team,
            names.INSTALLATION_LABEL: self.installation,
        }

    def replicas_of(self, role: str) -> list[ReplicaPlan]:
        return [replica for replica in self.replicas if replica.role == role]

    def hosts(self, *roles: str) -> list[str]:
        """DNS names within the namespace. They are short, since one variable may have to hold all of them.

        Without a Service it is the pod's host name, which leads to the pod's own address. That is how a program such
        as torchrun tells that it is the one to listen.
        """
        domain = f".{self.name}" if self.has_service else ""
        return [f"{self.name}-{role}-{index}{domain}" for role in roles for index in range(len(self.replicas_of(role)))]

    def manifest(self, api_version: str, kind: str, name: str, **body: object) -> Manifest:
        metadata = {"name": name, "namespace": self.namespace, "labels": self.labels}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}
