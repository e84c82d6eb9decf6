"""Reconciles a stopping attempt: wait for its logs, remove its pods, release its quota, delete its objects."""

from datetime import datetime, timedelta

from django.conf import settings

from jobs import lifecycle
from jobs.goodput import evidence
from jobs.kube.client import Object
from jobs.kube.errors import tolerating
from jobs.kube.pods import is_alive, is_past_storage_limit
from jobs.lifecycle import failures
from jobs.lifecycle.verdicts import finishing_roles
from jobs.metrics import consumer
from jobs.models import Replica
from jobs.reconciler import keeping, pending, time_limit
from jobs.reconciler.context import ReconcileContext, Seconds
from jobs.reconciler.node_loss import abandon_lost_nodes
from jobs.reconciler.running import check_loss
from slipway.slowdown import stretched
from slipway.states import Cause, ReplicaState

_LOG_TIMEOUT = stretched(timedelta(seconds=15))  # for a log of which no more comes


def reconcile_stopping(context: ReconcileContext) -> Seconds:
    attempt = context.attempt
    if not attempt.launched_at:
        return _end_unlaunched(context)
    if not context.cluster.is_reachable():
        return 2
    if (delay := keeping.keep(context, is_node_in_doubt=abandon_lost_nodes(context))) is not None:
        return delay
    if spared := _spared_roles(context):
        if spared != {replica.role for replica in context.replicas}:
            context.objects.delete_jobs(sparing=spared)
        return 2

    # Listing needs no right in the namespace, so a namespace that is gone shows as empty.
    jobs = context.objects.jobs()
    if attempt.cause == Cause.EVICTED and (
        verdict := pending.suspension(context, jobs) or time_limit.ended_by_kubernetes(context, jobs)
    ):
        lifecycle.revise(attempt, verdict.cause, verdict.message, verdict.culprit, verdict.avoid)
    jobs_left = bool(jobs)
    if any("deletionTimestamp" not in job["metadata"] for job in jobs):
        _stop_sidecars(context)
        context.objects.delete_jobs()
    if jobs_left and any(replica.alive for replica in context.replicas) and not _is_overdue(context):
        return 2  # the watcher tells when they end, and a list of a large gang's pods has many megabytes
    pods = context.objects.pods()
    for pod in pods:
        if not jobs_left and "deletionTimestamp" not in pod["metadata"]:
            context.objects.delete_pod(pod["metadata"]["name"])  # orphaned by whoever deleted its Job
    if pods and _is_overdue(context):
        _warn_of_stuck_pod(context, pods[0])
    if any(map(is_alive, pods)):
        return 2
    if not attempt.released_at and (not jobs_left or all(replica.pod_uid for replica in context.replicas)):
        failures.settle(attempt)  # now too, so that a gang with a faulty node keeps its good ones
        lifecycle.release(attempt)
        attempt.released_at = context.now
    # The watcher has yet to store the last exit codes and lines, and a reboot that explains them.
    unread = any((r.alive or r.log_open) and _is_worth_waiting_for(context, r) for r in context.replicas)
    is_recent = context.now - _since(context) < _LOG_TIMEOUT
    if not unread and not is_recent:
        for pod in pods:  # each has ended, and its node may have died before it could confirm the removal
            context.objects.delete_pod(pod["metadata"]["name"], force=True)
    if jobs_left or pods or unread:
        return 0.5 if is_recent else 2
    if not consumer.catch_up(attempt):  # sweeps rank ended jobs by their curves, and goodput compares them
        return 0.5
    with tolerating(403):
        context.objects.delete_the_rest()
    _settle_cause(context)
    if attempt.number > 1:
        evidence.compare(attempt, is_over=True)
    lifecycle.end(attempt, _remark(context))
    return 0


def _settle_cause(context: ReconcileContext) -> None:
    """What a program's exit meant is known only now that all pods have ended and all logs are in."""
    attempt = context.attempt
    if attempt.cause not in (Cause.COMPLETED, Cause.REPLICA_FAILED):
        return
    _find_storage_evictions(context)
    failures.settle(attempt)
    if verdict := check_loss(context):  # a program may end before its last lines have been read
        lifecycle.revise(attempt, verdict.cause, verdict.message, verdict.culprit)


def _find_storage_evictions(context: ReconcileContext) -> None:
    """If the program exits with 0 as the kubelet evicts it, its pod reads Succeeded, and only an event tells."""
    replicas = {replica.pod_uid: replica for replica in context.replicas if replica.role != "evaluator"}
    with tolerating(403):
        for event in context.objects.events(reason="Evicted"):
            replica, message = replicas.get(event["involvedObject"].get("uid")), event.get("message", "")
            if replica and is_past_storage_limit(message):
                lifecycle.fail_for_storage(context.attempt, replica, message.strip())


def _stop_sidecars(context: ReconcileContext) -> None:
    """One that a policy has added may ignore SIGTERM, and the grace period is meant for saving a checkpoint."""
    ended = {replica.pod_name for replica in context.replicas if replica.alive and replica.exit_code is not None}
    for pod in context.objects.pods() if ended else ():
        name = pod["metadata"]["name"]
        if name in ended and len(pod["spec"]["containers"]) > 1 and "deletionTimestamp" not in pod["metadata"]:
            context.objects.stop_sidecars(name)


def _is_overdue(context: ReconcileContext) -> bool:
    """The time for which pods were spared, so that an ended replica's log could be read, does not count."""
    read = [replica.printed_at for replica in context.replicas if replica.printed_at and replica.exit_code is not None]
    return context.now - max([_since(context), *read]) > settings.SLIPWAY_STOP_GRACE + settings.SLIPWAY_EVALUATOR_GRACE


def _warn_of_stuck_pod(context: ReconcileContext, pod: Object) -> None:
    name, node = pod["metadata"]["name"], pod["spec"].get("nodeName", "no node")
    message = f"The pod {name} on {node} does not go away. An admin can mend the node, or delete the pod by force."
    lifecycle.warn_once(context.attempt, "stuck", message, subject="cannot be stopped")


def _end_unlaunched(context: ReconcileContext) -> Seconds:
    """No pod can come of it, so it ends without the cluster. Garbage collection finds any suspended Job."""
    lifecycle.release(context.attempt)
    if context.cluster.is_reachable():
        with tolerating(403):
            if context.objects.delete_jobs() and context.now - _since(context) < _LOG_TIMEOUT:
                return 0.25
            context.objects.delete_the_rest()
    lifecycle.end(context.attempt)
    return 0


def _spared_roles(context: ReconcileContext) -> set[str]:
    attempt = context.attempt
    # A log vanishes with its pod.
    unread = [replica for replica in context.replicas if replica.log_open and replica.exit_code is not None]
    spared = {replica.role for replica in unread if not replica.lingers and _is_worth_waiting_for(context, replica)}
    if attempt.cause == Cause.COMPLETED and attempt.stopping_at and not attempt.job.cancel_requested:
        spared |= finishing_roles(context.replicas, context.now - attempt.stopping_at, settings.SLIPWAY_EVALUATOR_GRACE)
    return spared


def _is_worth_waiting_for(context: ReconcileContext, replica: Replica) -> bool:
    moments = (_since(context), replica.finished_at, replica.printed_at)
    return context.now - max(filter(None, moments)) < _LOG_TIMEOUT


def _since(context: ReconcileContext) -> datetime:
    attempt = context.attempt
    return max(filter(None, (attempt.stopping_at, attempt.replicas_kept_until, attempt.released_at)))


def _remark(context: ReconcileContext) -> str:
    evaluators = [replica for replica in context.replicas if replica.role == "evaluator"]
    if context.attempt.cause != Cause.COMPLETED or all(r.state == ReplicaState.SUCCEEDED for r in evaluators):
        return ""
    if failed := next((replica for replica in evaluators if replica.state == ReplicaState.FAILED), None):
        return f"The evaluator then failed with code {failed.exit_code}."
    return "The evaluator was cut short: it had not ended within its grace period."
