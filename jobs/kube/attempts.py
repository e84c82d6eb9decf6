"""One attempt's objects on its cluster. Every call here is safe to repeat."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from math import ceil
from uuid import uuid4

from jobs import workloads
from jobs.kube.client import Api, Object, collection
from jobs.kube.errors import tolerating
from jobs.kube.parallel import in_parallel
from jobs.kube.transport import REQUEST_TIMEOUT
from jobs.workloads import markers

_SIDECAR_GRACE_SECONDS = 5  # enough to flush a log


@dataclass(frozen=True)
class AttemptObjects:
    api: Api
    namespace: str
    installation: str
    job_id: str
    attempt: int

    def create(self, manifests: list[Object], *, is_launched: bool = False) -> list[Object]:
        """Returns the Jobs, still suspended. `is_launched` says that the owner of the rest is likely to be there.

        That owner comes first: the Service, or the only Job of an attempt that has no Service. So orphans can be found
        by it, and should a ConfigMap or Secret arrive after the clean-up, Kubernetes collects it.
        """
        if service := next((manifest for manifest in manifests if manifest["kind"] == "Service"), None):
            found = self.api.find(self._service) if is_launched else None
            owner = found or self._create(service) or self.api.get(self._service)
            self._create_owned(manifests, "v1", "Service", owner["metadata"])
            return self._create_jobs(manifests)
        jobs = self.jobs() if is_launched else self._create_jobs(manifests)
        if jobs:
            self._create_owned(manifests, "batch/v1", "Job", jobs[0]["metadata"])
        return jobs

    def resume(self, jobs: Iterable[Object]) -> None:
        in_parallel([partial(self._resume, job["metadata"]) for job in jobs if job["spec"].get("suspend")])

    def pin(self, hostnames: Mapping[str, str]) -> None:
        """By the pods' names."""
        in_parallel([partial(self._pin, pod, hostname) for pod, hostname in hostnames.items()])

    def sync_pod(self, pod: str) -> None:
        """Has its kubelet look at it now. That only saves time, so a policy may refuse it."""
        patch = {"metadata": {"annotations": {workloads.SYNC_ANNOTATION: uuid4().hex}}}
        with tolerating(400, 403, 404, 422):
            self.api.patch(f"{self._path('Pod')}/{pod}", patch)

    def set_deadline(self, role: str, since_resume: timedelta) -> None:
        patch = {"spec": {"activeDeadlineSeconds": ceil(since_resume.total_seconds())}}
        self.api.patch(f"{self._jobs}/{workloads.object_name(self.job_id, self.attempt)}-{role}", patch)

    def has_printed(self, pod: str, within: timedelta) -> bool:
        """By the node's own clock."""
        seconds = ceil(within.total_seconds())
        most = 1000 + 200 * seconds  # more than the wrapper's markers take
        query = {"container": workloads.CONTAINER, "sinceSeconds": seconds, "limitBytes": most}
        with closing(self.api.lines(f"{self._path('Pod')}/{pod}/log", REQUEST_TIMEOUT, **query)) as lines:
            return not all(markers.is_only_markers(line.decode(errors="replace")) for line in lines)

    def jobs(self) -> list[Object]:
        return self.api.items(self._jobs, labelSelector=self._selector)

    def pods(self) -> list[Object]:
        return self.api.items(self._path("Pod"), labelSelector=self._selector)

    def events(self, *, about: str = "", reason: str = "") -> list[Object]:
        """Of the namespace, the oldest first. `about` names a Job or a pod."""
        fields = {"involvedObject.name": about, "reason": reason}
        selector = ",".join(f"{field}={value}" for field, value in fields.items() if value)
        events = self.api.items(self._path("Event"), fieldSelector=selector)
        return sorted(events, key=lambda event: event.get("lastTimestamp") or event["metadata"]["creationTimestamp"])

    def delete_jobs(self, sparing: Iterable[str] = ()) -> bool:
        """Returns whether there were any. In the foreground, a Job stays until its pods are gone."""
        spared = ",".join(sparing)
        selector = self._selector + (f",{workloads.ROLE_LABEL} notin ({spared})" if spared else "")
        return bool(self.api.delete(self._jobs, labelSelector=selector, propagationPolicy="Foreground").get("items"))

    def delete_pod(self, pod: str, *, force: bool = False) -> None:
        """`force` does not wait for the pod's node to confirm, which a dead node never does."""
        self.api.delete(f"{self._path('Pod')}/{pod}", **({"gracePeriodSeconds": 0} if force else {}))

    def stop_sidecars(self, pod: str) -> None:
        """Before its Job is deleted, which would give the pod its whole grace period."""
        self.api.delete(f"{self._path('Pod')}/{pod}", gracePeriodSeconds=_SIDECAR_GRACE_SECONDS)

    def delete_the_rest(self) -> None:
        for kind in ("ConfigMap", "Secret"):
            self.api.delete(self._path(kind), labelSelector=self._selector)
        self.api.delete(self._service)

    def _create_jobs(self, manifests: list[Object]) -> list[Object]:
        created = in_parallel([partial(self._create, manifest) for manifest in manifests if manifest["kind"] == "Job"])
        return [job for job in created if job] if all(created) else self.jobs()

    def _create_owned(self, manifests: list[Object], api_version: str, kind: str, owner: Object) -> None:
        reference = {"apiVersion": api_version, "kind": kind, "name": owner["name"], "uid": owner["uid"]}
        owned = [
            manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [reference]}}
            for manifest in manifests
            if manifest["kind"] in ("ConfigMap", "Secret")
        ]
        in_parallel([partial(self._create, manifest) for manifest in owned])

    def _resume(self, job: Object) -> None:
        # By UID, so that a Job which a late launch has made anew stays suspended.
        with tolerating(404, 409):
            self.api.patch(f"{self._jobs}/{job['name']}", {"metadata": {"uid": job["uid"]}, "spec": {"suspend": False}})

    def _pin(self, pod: str, hostname: str) -> None:
        with tolerating(404):
            self.api.patch(f"{self._path('Pod')}/{pod}", workloads.pin_patch(hostname))

    def _create(self, manifest: Object) -> Object | None:
        with tolerating(409):
            return self.api.create(manifest)
        return None

    def _path(self, kind: str) -> str:
        return collection("v1", kind, self.namespace)

    @property
    def _jobs(self) -> str:
        return collection("batch/v1", "Job", self.namespace)

    @property
    def _service(self) -> str:
        return f"{self._path('Service')}/{workloads.object_name(self.job_id, self.attempt)}"

    @property
    def _selector(self) -> str:
        return (
            f"{workloads.INSTALLATION_LABEL}={self.installation},"
            f"{workloads.JOB_LABEL}={self.job_id},{workloads.ATTEMPT_LABEL}={self.attempt}"
        )


def is_past_deadline(job: Object) -> bool:
    return any(
        condition.get("reason") == "DeadlineExceeded" for condition in job.get("status", {}).get("conditions", ())
    )


def suspender_of(job: Object) -> str:
    """The controller that suspended the Job again after Slipway had resumed it, if any did."""
    metadata = job["metadata"]
    if not job["spec"].get("suspend") or metadata["generation"] < 3:  # made, resumed, suspended
        return ""
    owners = [o for o in metadata.get("managedFields", ()) if "f:suspend" in o.get("fieldsV1", {}).get("f:spec", {})]
    return str(owners[-1]["manager"]) if owners else "another controller"


def attempts_on(api: Api, installation: str, kinds: Iterable[str] = ("Service", "Job", "Pod")) -> set[AttemptObjects]:
    """Every attempt of this installation of which the cluster has an object of these kinds."""
    selector = f"{workloads.INSTALLATION_LABEL}={installation},{workloads.JOB_LABEL},{workloads.ATTEMPT_LABEL}"
    found = set()
    for kind in kinds:
        for metadata in api.names(collection("batch/v1" if kind == "Job" else "v1", kind), labelSelector=selector):
            job_id, attempt = (metadata["labels"][key] for key in (workloads.JOB_LABEL, workloads.ATTEMPT_LABEL))
            if attempt.isdecimal():
                found.add(AttemptObjects(api, metadata["namespace"], installation, job_id, int(attempt)))
    return found
