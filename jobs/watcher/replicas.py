"""Turns what pods show into Replica rows, and those into the next step of their attempt."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from datetime import UTC, datetime
from functools import partial

from django.db import connection
from django.utils import timezone

from jobs import lifecycle
from jobs.coordination import wakeups
from jobs.kube.pods import (
    BY_KUBELET,
    DELETED,
    GATED,
    HELPER_IMAGE,
    IMAGE_REASONS,
    INITIALIZED,
    ReplicaPod,
    Status,
    hides_pull_error,
)
from jobs.kube.watch import Changed
from jobs.lifecycle.verdicts import all_at_barrier, all_started, judge, late_eviction
from jobs.logs.assembling import Exit
from jobs.logs.cursor import SECOND
from jobs.models import Attempt, Node, Replica
from jobs.reconciler.barrier import SMALL_GANG
from jobs.watcher.lease import Lease
from slipway.states import ENDED, ReplicaState, State

_JOBS_PER_TRANSACTION = 50
_OBSERVED = [
    *("node", "state", "pod_name", "pod_uid", "alive", "image_digest"),
    *("reason", "message", "exit_code", "bound_at", "started_at", "finished_at"),
]


def record(lease: Lease, changes: Iterable[Changed[ReplicaPod]]) -> list[int]:
    """Returns the replicas that have started just now."""
    by_attempt = defaultdict(list)
    for change in changes:
        by_attempt[change.item.job_id, change.item.attempt].append(change)
    started: list[int] = []

    def write(attempt: Attempt) -> None:
        started.extend(_record(attempt, by_attempt[attempt.job_id, attempt.number]))

    _for_open_attempts(lease, {job_id for job_id, _ in by_attempt}, write)
    return started


def record_exit(stale: Replica, failure: Exit) -> None:
    """With `keep_on_failure` a pod runs on after its program has failed, and only its log tells."""
    with lifecycle.locked(stale.attempt) as attempt:
        replicas = list(attempt.replicas.all())
        replica = replicas[replicas.index(stale)]
        if replica.state != ReplicaState.RUNNING or "keep_on_failure" not in attempt.job.spec:
            return
        replica.state, replica.exit_code, replica.lingers = ReplicaState.FAILED, failure.code, True
        replica.reason = "OOMKilled" if failure.is_out_of_memory else "Error"
        replica.finished_at = datetime.fromtimestamp(failure.nanos // SECOND, UTC)
        replica.save(update_fields=[*_OBSERVED, "lingers"])
        _advance_attempt(attempt, replicas)


def is_blocked(replica: Replica | Status) -> bool:
    return replica.state == ReplicaState.PENDING and bool(replica.reason == GATED or replica.message)


def compare(lease: Lease, listed: Sequence[ReplicaPod]) -> list[Changed[ReplicaPod]]:
    """After a list: records the pods that went while nobody was watching, and returns those that have changed."""
    seen = Replica.objects.filter(attempt__pool__cluster=lease.cluster_id, attempt__ended_at=None).exclude(pod_uid="")
    fields = ("pod_uid", "attempt__job", "alive", "node", "state", "reason", "message")
    stored, present = set(seen.order_by().values_list(*fields)), {pod.uid for pod in listed}
    with_missing_pods = {job_id for uid, job_id, alive, *_ in stored if alive and uid not in present}
    _for_open_attempts(lease, with_missing_pods, partial(_record_missing_pods, present))

    def is_known(pod: ReplicaPod) -> bool:
        now = (pod.uid, pod.job_id, pod.alive, pod.node, pod.status.state, pod.status.reason, pod.status.message)
        return now in stored and pod.status.state not in ENDED  # an exit code may follow an end

    return [Changed(pod, deleted=False) for pod in listed if not is_known(pod)]


def with_open_logs(cluster_id: int) -> list[int]:
    replicas = Replica.objects.filter(log_open=True, attempt__pool__cluster=cluster_id)
    return list(replicas.values_list("pk", flat=True))


def _for_open_attempts(lease: Lease, job_ids: Set[str], write: Callable[[Attempt], None]) -> None:
    in_order = sorted(job_ids)
    for first in range(0, len(in_order), _JOBS_PER_TRANSACTION):
        with lease.writing():
            for attempt in lifecycle.lock_open(in_order[first : first + _JOBS_PER_TRANSACTION], lease.cluster_id):
                write(attempt)


def _record_missing_pods(present: Set[str], attempt: Attempt) -> None:
    replicas = list(attempt.replicas.all())
    missing = [replica for replica in replicas if replica.alive and replica.pod_uid not in present]
    for replica in missing:
        _mark_deleted(replica)
    _save(missing, _OBSERVED)
    lifecycle.end_charges(attempt, lifecycle.last_seen(attempt), replica__in=[replica.name for replica in missing])
    _advance_attempt(attempt, replicas)


def _record(attempt: Attempt, changes: list[Changed[ReplicaPod]]) -> list[int]:
    replicas = {(replica.role, replica.index): replica for replica in attempt.replicas.all()}
    before = {key: _observed(replica) for key, replica in replicas.items()}
    to_bill = {}
    for change in changes:
        if replica := replicas.get(key := (change.item.role, change.item.index)):
            _update(replica, change)
            is_bound = replica.bound_at and replica.pod_uid == change.item.uid
            if is_bound and not (before[key]["bound_at"] and replica.alive):
                to_bill[replica] = change.item.ended_at
    lifecycle.bill(attempt, to_bill)
    changed = {key: replica for key, replica in replicas.items() if _observed(replica) != before[key]}
    started = [replica for key, replica in changed.items() if replica.started_at and not before[key]["started_at"]]
    for replica in started:
        replica.log_open = True
    _save(changed.values(), _OBSERVED)
    _save(started, ["log_open", "log_cursor"])
    if changed:
        _advance_attempt(attempt, list(replicas.values()))
    return [replica.pk for replica in started]


def _save(replicas: Iterable[Replica], names: list[str]) -> None:
    """In one round trip. bulk_update builds a CASE over all rows for each field, and is many times slower."""
    fields = [field for field in Replica._meta.fields if field.name in names]
    rows = [[*(f.get_db_prep_save(getattr(r, f.name), connection) for f in fields), r.pk] for r in replicas]
    if rows:
        columns = ", ".join(f"{field.column} = %s" for field in fields)
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {Replica._meta.db_table} SET {columns} WHERE id = %s", rows)


def _observed(replica: Replica) -> dict[str, object]:
    return {field: getattr(replica, field) for field in _OBSERVED}


def _update(replica: Replica, change: Changed[ReplicaPod]) -> None:
    pod, status = change.item, change.item.status
    if replica.pod_uid not in ("", pod.uid):
        return
    replica.pod_uid, replica.pod_name, replica.alive = pod.uid, pod.name, pod.alive
    replica.node = pod.node or replica.node
    replica.image_digest = pod.image_digest or replica.image_digest
    if pod.node and not replica.bound_at:
        replica.bound_at = pod.bound_at or timezone.now()
    if status.started_at and not replica.started_at:
        replica.started_at, replica.log_cursor = status.started_at, {"marks_start": pod.marks_start}
    if status.exit_code is not None and not replica.lingers:
        replica.exit_code = status.exit_code
    if replica.state not in ENDED or (status.reason == BY_KUBELET and not replica.lingers):
        if not (replica.reason in (*IMAGE_REASONS, HELPER_IMAGE) and hides_pull_error(status)):
            replica.message = status.message
        replica.state, replica.reason = status.state, status.reason
        replica.finished_at = (status.finished_at or timezone.now()) if status.state in ENDED else None
    if change.deleted:
        _mark_deleted(replica)


def _mark_deleted(replica: Replica) -> None:
    replica.alive = False
    if replica.state not in ENDED:
        replica.state, replica.reason, replica.message = ReplicaState.STOPPED, DELETED, ""
        replica.finished_at = timezone.now()


def _is_barrier_due(attempt: Attempt, replicas: list[Replica]) -> bool:
    if attempt.barrier_lifted_at:
        return False
    unsynced = any(replica.reason == INITIALIZED and not replica.synced_at for replica in replicas)
    return all_at_barrier(replicas) or (unsynced and len(replicas) <= SMALL_GANG)


def _advance_attempt(attempt: Attempt, replicas: list[Replica]) -> None:
    if attempt.state == State.SCALING and all(replica.node for replica in replicas):
        zone = Node.objects.filter(pool=attempt.pool_id, name=replicas[0].node).values_list("zone", flat=True).first()
        lifecycle.bind(attempt, {replica.name: replica.node for replica in replicas}, zone or "")
    if not attempt.running_at and all_started(replicas):
        lifecycle.mark_running(attempt)
    verdict = None if attempt.cause else judge(replicas)
    if verdict:
        lifecycle.stop(attempt, verdict.cause, verdict.message, verdict.culprit)
    elif eviction := late_eviction(replicas):
        lifecycle.revise(attempt, eviction.cause, eviction.message, eviction.culprit)
    # Every index has had its pod, so no Job can make another: the GPUs need not wait for the clean-up.
    if all(
        replica.state in (ReplicaState.SUCCEEDED, ReplicaState.FAILED) and not replica.alive for replica in replicas
    ):
        lifecycle.release(attempt)
    blocked = (r for r in replicas if is_blocked(r) and not (r.reason == GATED and r.pinned_at))
    if attempt.cause or any(blocked) or _is_barrier_due(attempt, replicas):
        wakeups.reconcile_now([attempt.pk], attempt.pool.cluster_id)
    wakeups.announce([attempt.job])
