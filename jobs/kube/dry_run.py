"""Asks the API server whether it would admit an attempt's objects and pods. Nothing runs."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import uuid4

from jobs import workloads
from jobs.kube.client import Api, Object, collection
from jobs.kube.errors import Refused, tolerating
from jobs.kube.parallel import in_parallel
from jobs.kube.resource_quotas import shortfall, usage_of
from jobs.kube.single_pods import make_by_job

_KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
_NAMES_THE_JOB = re.compile(f"controller-uid$|job-name$|^{workloads.JOB_LABEL}$|^{workloads.ATTEMPT_LABEL}$")


class ManagedByKueue(Refused):
    def __init__(self, namespace: str) -> None:
        message = (
            f"Kueue manages the Jobs in the namespace {namespace}, and suspends them. An admin can exclude Slipway's "
            f"namespaces, which have the label {workloads.TEAM_LABEL}, in Kueue's managedJobsNamespaceSelector."
        )
        super().__init__(403, message)


def try_objects(api: Api, manifests: list[Object]) -> list[Object]:
    """Returns them as the cluster's policies would change them, or raises Refused. `try_pods` has to follow."""
    return in_parallel([partial(_admitted_object, api, manifest) for manifest in manifests])


def try_pods(api: Api, manifests: list[Object], *, together: bool = True) -> None:
    """Raises Refused for one pod of any Job; with `together`, also if all of them would pass a ResourceQuota."""
    jobs = [manifest for manifest in manifests if manifest["kind"] == "Job"]
    is_gang = together and sum(job["spec"]["parallelism"] for job in jobs) > 1
    calls: list[Callable[[], Any]] = [partial(_admitted_pod, api, job) for job in jobs]
    if not is_gang:
        in_parallel(calls)
        return
    calls.append(partial(resource_quotas, api, jobs[0]["metadata"]["namespace"]))
    *pods, quotas = in_parallel(calls)
    needed = Counter[str]()
    for job, pod in zip(jobs, pods, strict=True):
        usage = usage_of(pod)  # with the defaults and sidecars that policies add
        needed.update({key: amount * job["spec"]["parallelism"] for key, amount in usage.items()})
    if message := shortfall(quotas, needed):
        raise Refused(403, message)


def resource_quotas(api: Api, namespace: str) -> list[Object]:
    with tolerating(403):  # an older access manifest does not grant it; the Job's events then show the refusal
        return api.items(collection("v1", "ResourceQuota", namespace))
    return []


def _admitted_object(api: Api, manifest: Object) -> Object:
    admitted = manifest
    with tolerating(409):
        admitted = api.create(manifest, dry_run=True)
    if _KUEUE_QUEUE in admitted["metadata"].get("labels", {}):
        raise ManagedByKueue(manifest["metadata"]["namespace"])
    return admitted


def _admitted_pod(api: Api, job: Object) -> Object:
    pod = _pod_of(job)
    try:
        return api.create(pod, dry_run=True)
    except Refused as refusal:
        # A policy may judge by who asks. So the Job controller is asked too, for a pod that can never be scheduled.
        labels = {key: value for key, value in pod["metadata"]["labels"].items() if not _NAMES_THE_JOB.search(key)}
        held = {"schedulingGates": [{"name": "slipway/dry-run"}], "activeDeadlineSeconds": 30}
        try:
            made = make_by_job(api, {"metadata": pod["metadata"] | {"labels": labels}, "spec": pod["spec"] | held})
        except Refused:
            raise refusal from None
    api.delete(f"{collection('v1', 'Pod', made['metadata']['namespace'])}/{made['metadata']['name']}")
    return made


def _pod_of(job: Object) -> Object:
    """As the Job controller would make it. Some policies refuse a pod that has no owner."""
    name, template = job["metadata"]["name"], job["spec"]["template"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": str(uuid4()), "controller": True}
    labels = {"job-name": name, "batch.kubernetes.io/job-name": name, workloads.INDEX_ANNOTATION: "0"}
    metadata = {
        "name": f"{name}-0",
        "namespace": job["metadata"]["namespace"],
        "labels": template["metadata"]["labels"] | labels,
        "annotations": template["metadata"]["annotations"] | {workloads.INDEX_ANNOTATION: "0"},
        "ownerReferences": [owner],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
