"""From a spec and its placement to Kubernetes manifests. Pure: no Django, no network."""

from jobs.workloads.attempt import render, service
from jobs.workloads.barrier import barrier_objects
from jobs.workloads.containers import marks_start
from jobs.workloads.helper_pods import helper_pod_forms
from jobs.workloads.launch import Launch, Mount, ReplicaPlan, needs_service
from jobs.workloads.names import (
    ATTEMPT_LABEL,
    CONTAINER,
    FILES_CONTAINER,
    GATE,
    HOSTNAME_LABEL,
    INDEX_ANNOTATION,
    INSTALLATION_LABEL,
    JOB_LABEL,
    ROLE_LABEL,
    SERVICE_ACCOUNT,
    SYNC_ANNOTATION,
    TEAM_LABEL,
    WORKDIR_CONTAINER,
    ZONE_LABEL,
    Manifest,
    barrier_name,
    object_name,
    pin_patch,
)
from jobs.workloads.payload import redacted
from jobs.workloads.probe import ProbeContainer, probe_pod
from jobs.workloads.resources import default_share
from jobs.workloads.storage import RUN_DIR
from jobs.workloads.target import Network, Security, Target
from jobs.workloads.team import team_objects

__all__ = [
    "ATTEMPT_LABEL",
    "CONTAINER",
    "FILES_CONTAINER",
    "GATE",
    "HOSTNAME_LABEL",
    "INDEX_ANNOTATION",
    "INSTALLATION_LABEL",
    "JOB_LABEL",
    "ROLE_LABEL",
    "RUN_DIR",
    "SERVICE_ACCOUNT",
    "SYNC_ANNOTATION",
    "TEAM_LABEL",
    "WORKDIR_CONTAINER",
    "ZONE_LABEL",
    "Launch",
    "Manifest",
    "Mount",
    "Network",
    "ProbeContainer",
    "ReplicaPlan",
    "Security",
    "Target",
    "barrier_name",
    "barrier_objects",
    "default_share",
    "helper_pod_forms",
    "marks_start",
    "needs_service",
    "object_name",
    "pin_patch",
    "probe_pod",
    "redacted",
    "render",
    "service",
    "team_objects",
]
