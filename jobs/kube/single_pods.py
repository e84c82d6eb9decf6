"""Has the Job controller make one pod, for policies that admit only pods which a controller makes."""

import time
from contextlib import suppress

from jobs.kube.client import Api, Object, collection
from jobs.kube.errors import ClusterError, Refused
from slipway.slowdown import stretched

_TIMEOUT = stretched(10)


def make_by_job(api: Api, pod: Object) -> Object:
    """Returns the pod, or raises Refused. The Job goes by itself once its pod has gone, or at the pod's deadline."""
    metadata, namespace = pod["metadata"], pod["metadata"]["namespace"]
    template = {"metadata": {key: metadata[key] for key in ("labels", "annotations")}, "spec": pod["spec"]}
    once = {"backoffLimit": 0, "ttlSecondsAfterFinished": 0}
    spec = {**once, "activeDeadlineSeconds": pod["spec"]["activeDeadlineSeconds"], "template": template}
    own = {"generateName": f"{metadata['name'][:50]}-", "namespace": namespace, "labels": metadata["labels"]}
    job = api.create({"apiVersion": "batch/v1", "kind": "Job", "metadata": own, "spec": spec})["metadata"]
    try:
        return _await_pod(api, job)
    except ClusterError:
        with suppress(ClusterError):
            jobs = collection("batch/v1", "Job", namespace)
            api.delete(jobs, fieldSelector=f"metadata.name={job['name']}", propagationPolicy="Background")
        raise


def _await_pod(api: Api, job: Object) -> Object:
    pods, events = (collection("v1", kind, job["namespace"]) for kind in ("Pod", "Event"))
    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline:
        time.sleep(0.05)
        if made := api.items(pods, labelSelector=f"batch.kubernetes.io/controller-uid={job['uid']}"):
            return made[0]
        if failures := api.items(events, fieldSelector=f"involvedObject.uid={job['uid']},reason=FailedCreate"):
            raise Refused(403, failures[0]["message"])
    raise Refused(403, f"The Job {job['name']} made no pod within {_TIMEOUT} s.")
