"""An attempt's transitions. Each reads the attempt again under the lock, and does nothing if it no longer applies."""

import json
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from django.db import connection
from django.utils import timezone

from jobs.clusters import topology
from jobs.coordination import wakeups
from jobs.kube.pods import STORAGE_LIMIT
from jobs.lifecycle import blame, charges, hangs, keeping, recovery, refusals
from jobs.lifecycle.allowances import outcome_of
from jobs.lifecycle.events import (
    UNDER_JOB_LOCKS,
    locked,
    locked_job,
    new_event,
    queue_notification,
    save_event,
    transition,
)
from jobs.lifecycle.outcomes import DISRUPTIONS
from jobs.lifecycle.verdicts import Avoid, failed
from jobs.logs.cursor import GAP
from jobs.models import Attempt, Hold, Job, NodeFault, Replica
from quotas.models import Allocation
from slipway.states import ENDED, Cause, HoldKind, ReplicaState, State
from slipway.text import sentences

_REVISABLE = (Cause.COMPLETED, Cause.REPLICA_FAILED, Cause.EVICTED, Cause.HUNG)
_SILENCE_WARNING_GAP = timedelta(minutes=10)
_MARK_LAUNCHED = f"""
    UPDATE jobs_attempt SET launched_at = %(now)s
    WHERE id = ANY(%(ids)s) AND cause = '' AND {UNDER_JOB_LOCKS} RETURNING id"""
_MARK_CHECKED = f"""
    UPDATE jobs_attempt SET checked_at = seen.checked_at, unattended = seen.unattended
    FROM unnest(%(ids)s::bigint[], %(state)s::text[], %(checked_at)s::timestamptz[], %(unattended)s::interval[])
        AS seen(id, state, checked_at, unattended)
    WHERE jobs_attempt.id = seen.id AND jobs_attempt.state = seen.state AND {UNDER_JOB_LOCKS}"""


def bind(attempt: Attempt, nodes: Mapping[str, str], zone: str) -> None:
    """The nodes have come: `nodes` gives one to each replica, by name."""
    with locked(attempt) as attempt:
        if attempt.state != State.SCALING:
            return
        replicas = list(attempt.replicas.all())
        for replica in replicas:
            replica.node = nodes[replica.name]
        Replica.objects.bulk_update(replicas, ["node"])
        attempt.zone, attempt.starting_at = zone, timezone.now()
        Attempt.objects.filter(pk=attempt.pk).update(checked_at=None, unattended=timedelta(0))
        _enter(attempt, State.STARTING, "starting", f"Its nodes are ready in {attempt.pool}.")


def mark_dry_run(attempt: Attempt) -> None:
    with locked_job(attempt.job_id, "pk"):
        Attempt.objects.filter(pk=attempt.pk).update(dry_run_at=timezone.now())


def mark_checked(*attempts: Attempt) -> None:
    """Stores `checked_at` and `unattended`, unless an attempt has moved on to its next state."""
    fields = {field: [getattr(one, field) for one in attempts] for field in ("state", "checked_at", "unattended")}
    with connection.cursor() as cursor:
        cursor.execute(_MARK_CHECKED, {"ids": [attempt.pk for attempt in attempts], **fields})


def mark_deadline(attempt: Attempt, at: datetime) -> None:
    with locked_job(attempt.job_id, "pk"):
        Attempt.objects.filter(pk=attempt.pk).update(deadline_at=at)


def mark_launched(*attempts: Attempt) -> set[int]:
    """Only the Jobs of those whose ids it returns may be resumed. So an attempt that stops first never has a pod."""
    if not attempts:
        return set()
    with connection.cursor() as cursor:
        cursor.execute(_MARK_LAUNCHED, {"ids": [attempt.pk for attempt in attempts], "now": timezone.now()})
        return {pk for (pk,) in cursor.fetchall()}


def add_masks(attempt: Attempt, secrets: Collection[str]) -> None:
    """Call before its Secret is made. An earlier try may have made it already, with values since replaced."""
    if not secrets:
        return
    with locked(attempt) as attempt:
        masks = sorted({*json.loads(attempt.masks or "[]"), *secrets})
        Attempt.objects.filter(pk=attempt.pk, ended_at=None).update(masks=json.dumps(masks))


def mark_barrier_lifted(attempt: Attempt) -> datetime | None:
    """Must return a time before the barrier is lifted. It does not for an attempt that is stopping."""
    now = timezone.now()
    with locked_job(attempt.job_id, "pk"):
        return now if Attempt.objects.filter(pk=attempt.pk, cause="").update(barrier_lifted_at=now) else None


def mark_code_sent(attempt: Attempt) -> None:
    with locked_job(attempt.job_id, "pk"):
        Attempt.objects.filter(pk=attempt.pk).update(code_sent_at=timezone.now())


def mark_synced(attempt: Attempt, replicas: Collection[Replica]) -> None:
    with locked_job(attempt.job_id, "pk"):
        Replica.objects.filter(pk__in=[replica.pk for replica in replicas]).update(synced_at=timezone.now())


def mark_pinned(attempt: Attempt, replicas: Collection[Replica]) -> None:
    with locked_job(attempt.job_id, "pk"):
        Replica.objects.filter(pk__in=[replica.pk for replica in replicas]).update(pinned_at=timezone.now())


def mark_running(attempt: Attempt) -> None:
    with locked(attempt) as attempt:
        if attempt.state in (State.SCALING, State.STARTING):
            attempt.running_at, attempt.spread = timezone.now(), _spread(attempt)
            _enter(attempt, State.RUNNING, "running", f"Running in {attempt.pool}.")


def stop(attempt: Attempt, cause: Cause, message: str, culprit: str = "", avoid: Avoid | None = None) -> bool:
    """Returns whether this was the first cause, which is the one that counts."""
    with locked(attempt) as attempt:
        if attempt.cause:
            return False
        elsewhere = attempt.job.attempts.exclude(pool__cluster=attempt.pool.cluster_id).exclude(running_at=None)
        if cause == Cause.BAD_IMAGE and elsewhere.exists():  # so the image is there, and this cluster cannot get it
            cause = Cause.NOT_STARTED
        attempt.cause, attempt.message, attempt.culprit = cause, message, culprit
        attempt.stopping_at = timezone.now()
        _enter(attempt, State.STOPPING, cause, message)
        if avoid:
            refusals.record(attempt, message, avoid)
        if cause == Cause.PREEMPTED:
            queue_notification(attempt.job, "was preempted", message)
        if cause == Cause.HUNG and attempt.job.spec.get("on_hang") == "restart":
            queue_notification(attempt.job, "hung", message)
        return True


def preempt(attempt: Attempt, message: str, *, idle: bool) -> None:
    with locked_job(attempt.job_id, "pk"):
        if not stop(attempt, Cause.PREEMPTED, message):
            keeping.end(attempt, "Another job needs their room.")
        elif idle:
            Job.objects.filter(pk=attempt.job_id).update(was_idle=True)


def end_yielding(attempt: Attempt) -> None:
    """The jobs in whose room it runs have started or gone."""
    with locked(attempt) as attempt:
        Attempt.objects.filter(pk=attempt.pk).update(yields_to=[])
        wakeups.announce([attempt.job])


def revise(attempt: Attempt, cause: Cause, message: str, culprit: str, avoid: Avoid | None = None) -> None:
    """What looked like a program's own exit, or a lost pod, proves to have had another cause."""
    with locked(attempt) as attempt:
        if attempt.cause in _REVISABLE and attempt.cause != cause and not (attempt.ended_at or attempt.is_cause_final):
            attempt.cause, attempt.message, attempt.culprit = cause, message, culprit
            if avoid:
                refusals.record(attempt, message, avoid)
            _enter(attempt, State.STOPPING, cause, message)


def fail_for_storage(attempt: Attempt, replica: Replica, message: str) -> None:
    """The replica's exit, whatever its code, proves to have been an eviction for what it wrote."""
    with locked(attempt):
        replica.state, replica.reason, replica.message = ReplicaState.FAILED, STORAGE_LIMIT, message
        replica.save(update_fields=["state", "reason", "message"])
        verdict = failed(replica)
        revise(attempt, verdict.cause, verdict.message, verdict.culprit)


def reassign_blame(attempt: Attempt, message: str, culprit: str, *, faulty_node: str = "") -> None:
    """The logs show what lay behind a replica's failure: another replica, one of its ranks, or its node."""
    with locked(attempt) as attempt:
        if attempt.cause != Cause.REPLICA_FAILED or attempt.message == message or attempt.ended_at:
            return
        attempt.message, attempt.culprit = message, culprit
        if faulty_node:
            attempt.cause = Cause.NODE_FAULT
            recovery.blame_node(attempt, faulty_node, NodeFault.Code.PRINTED, message)
        _enter(attempt, State.STOPPING, attempt.cause, message)


def abandon(attempt: Attempt, cause: Cause, message: str) -> None:
    """Gives up pods whose end cannot be seen."""
    with locked(attempt) as attempt:
        if attempt.abandoned or attempt.ended_at:
            return
        message += " The old attempt may still be running there; what remains of it is removed later."
        # Peers crash or hang on losing a replica well before Kubernetes notices that its node is dead.
        if attempt.cause in ("", Cause.REPLICA_FAILED, Cause.HUNG) and not attempt.is_cause_final:
            attempt.cause, attempt.message, attempt.culprit = cause, message, ""
        else:
            attempt.message += f" {message}"
        attempt.abandoned, attempt.stopping_at = True, attempt.stopping_at or timezone.now()
        _enter(attempt, State.STOPPING, attempt.cause, attempt.message)


def warn_once(attempt: Attempt, code: str, message: str, *, subject: str = "") -> None:
    """One event per code and attempt. It is the job's reason while it starts; with a subject, the owner is notified."""
    with locked(attempt) as attempt:
        job = attempt.job
        if attempt.ended_at:
            return
        if attempt.state in (State.SCALING, State.STARTING):
            job.reason_code, job.reason_message = code, message
        if code in attempt.warnings:
            job.save(update_fields=["reason_code", "reason_message"])
            wakeups.announce([job])
            return
        attempt.warnings.append(code)
        attempt.save(update_fields=["warnings"])
        save_event(new_event(job, code, message))
        if subject:
            queue_notification(job, subject, message)


def warn_of_silence(attempt: Attempt, since: datetime, message: str) -> None:
    """Each silence gets an event, at most every few minutes. The owner is notified of an attempt's first."""
    with locked(attempt) as attempt:
        if attempt.state != State.RUNNING:
            return
        recently = min(since, timezone.now() - _SILENCE_WARNING_GAP)
        if hangs.SILENT not in attempt.warnings:
            warn_once(attempt, hangs.SILENT, message, subject="has gone silent")
        elif not attempt.job.events.filter(code=hangs.SILENT, at__gt=recently).exists():
            save_event(new_event(attempt.job, hangs.SILENT, message))


def release(attempt: Attempt) -> None:
    """Frees the attempt's place on its nodes, and its quota. Call only when no pod is alive and none can come."""
    now = timezone.now()
    with locked(attempt) as attempt:
        if not attempt.released_at:
            Attempt.objects.filter(pk=attempt.pk).update(released_at=now)
            Allocation.objects.filter(pk=attempt.allocation_id or 0).update(ended_at=now)
            charges.end_charges(attempt, now if attempt.pool.cluster.is_reachable() else charges.last_seen(attempt))
            wakeups.schedule()


def end(attempt: Attempt, remark: str = "") -> None:
    """Closes a stopping attempt, and finishes or requeues its job."""
    with locked(attempt) as attempt:
        if attempt.ended_at:
            return
        if not attempt.released_at:
            release(attempt)
        job, now, cause, ran = attempt.job, timezone.now(), Cause(attempt.cause), bool(attempt.running_at)
        if blame.is_pools_fault(cause, ran=ran):
            refusals.record(attempt, attempt.message, Avoid())
        if recovery.made_progress(attempt):
            job.disruptions = 0
        then = outcome_of(attempt)
        attempt.ended_at, attempt.masks = now, ""
        attempt.message = sentences(attempt.message, remark)
        attempt.save(update_fields=["ended_at", "masks", "message"])
        attempt.replicas.exclude(state__in=ENDED).update(state=ReplicaState.STOPPED, finished_at=now)
        attempt.replicas.update(alive=False)
        cut_off_logs(attempt)

        job.restarts += then.restarts
        job.disruptions += then.disruptions
        job.not_before = now + then.delay if then.delay else None
        if cause == Cause.TIME_LIMIT and then.state == State.QUEUED:  # or a time limit would give nobody else a turn
            job.requeued_at = now
            Hold.objects.filter(job=job, kind=HoldKind.RECOVERY).delete()
        save_event(transition(job, then.state, attempt.cause, sentences(attempt.message, then.note)))
        if cause == Cause.STOPPED_EARLY:
            queue_notification(job, "was stopped early", job.reason_message)
        elif job.is_session and job.state == State.SUCCEEDED:
            queue_notification(job, "has ended", job.reason_message)
        elif job.is_finished:
            queue_notification(job, "was cancelled" if job.state == State.CANCELLED else job.state, job.reason_message)
        wakeups.schedule()


def cut_off_logs(attempt: Attempt, node: str = "") -> None:
    """Closes, with a mark, the unread logs: all, or those on one node. The caller holds the job's lock."""
    unread = Replica.objects.filter(attempt=attempt, log_open=True)
    for replica in (unread.filter(node=node) if node else unread).select_for_update(no_key=True):
        replica.chunks.create(offset=replica.log_bytes, text=replica.unfinished + GAP)
        replica.log_open, replica.unfinished, replica.log_pending = False, "", ""
        replica.save(update_fields=["log_open", "unfinished", "log_pending"])
    wakeups.publish([f"log:{attempt.job_id}"])


def _spread(attempt: Attempt) -> list[dict[str, str | int]]:
    nodes = set(attempt.replicas.values_list("node", flat=True))
    return [{"level": "node", "domains": len(nodes)}, *topology.spread(attempt.pool, nodes)] if len(nodes) > 1 else []


def _enter(attempt: Attempt, state: State, code: str, message: str) -> None:
    attempt.state, attempt.next_check_at = state, timezone.now()
    attempt.save(
        update_fields=[
            *("state", "zone", "spread", "cause", "message", "culprit", "abandoned"),
            *("starting_at", "running_at", "stopping_at", "next_check_at"),
        ]
    )
    # From a hold it would start as the owner of room that it had only been lent.
    if attempt.running_at and attempt.cause in (*DISRUPTIONS, Cause.HUNG) and not attempt.yields_to:
        recovery.hold_nodes(attempt)
        wakeups.schedule()  # which may ask for a new node while the attempt stops
    wakeups.advance(attempt.pool.cluster_id)
    save_event(transition(attempt.job, state, code, message))
