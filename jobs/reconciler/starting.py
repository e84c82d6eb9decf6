"""Reconciles an attempt until every replica runs: wait for nodes, launch, pin, and keep the deadlines."""

from datetime import timedelta

from jobs import lifecycle
from jobs.clusters import scaling
from jobs.clusters.scalers import scaler_of
from jobs.kube.errors import Refused
from jobs.kube.pods import GATED, HELD, MISCONFIGURED, UNSCHEDULABLE, is_unbound
from jobs.lifecycle.verdicts import Avoid, Verdict, not_started
from jobs.models import Replica
from jobs.reconciler import admission, barrier, code_delivery, launching, pending
from jobs.reconciler.context import ReconcileContext, Seconds
from jobs.reconciler.launching import FIRST_CHECK
from jobs.reconciler.node_loss import abandon_lost_nodes
from jobs.reconciler.orphans import defer_to_unknown_attempt
from slipway.slowdown import stretched
from slipway.spec import SpecError
from slipway.states import Cause, Retry
from slipway.units import format_duration

_LONGEST_CHECK_INTERVAL = timedelta(seconds=15)
_ABSENCE = _LONGEST_CHECK_INTERVAL + stretched(timedelta(seconds=10))
# A node that has just joined can be tainted or unready again for a moment.
_NODE_SETTLING = stretched(timedelta(seconds=5))
_PINS_PER_TURN = 128  # after which other attempts that are due go first
_STUCK_LIMIT = stretched(timedelta(seconds=30))  # for a pod that is unschedulable or misconfigured, which seldom passes


def reconcile_scaling(context: ReconcileContext) -> Seconds:
    attempt, pool, is_reachable = context.attempt, context.attempt.pool, context.cluster.is_reachable()
    if not attempt.launched_at and defer_to_unknown_attempt(attempt, context.batch.unknown_attempts):
        return 0
    if attempt.launched_at and not is_reachable:
        return 2  # its nodes may well have come
    _discount_absence(context)
    lifecycle.mark_checked(attempt)
    left = pool.scale_deadline - context.waited
    if left <= timedelta(0):
        return context.stop(_nodes_did_not_come(context))
    if attempt.launched_at:
        return _follow_pods(context)
    if is_reachable and (delay := launching.dry_run(context)) is not None:
        return delay
    if is_reachable and scaler_of(pool).needs_pending_pods:
        return launching.launch(context)
    if pool.scaler_error:
        message = f"{pool} cannot be grown: its scaler reports an error, which admins can read."
        lifecycle.warn_once(attempt, "scaler_error", message)
    return min(left.total_seconds(), 5)


def check_before_launch(context: ReconcileContext) -> Seconds | None:
    """None if it may be launched. The caller then stores that it was checked."""
    if defer_to_unknown_attempt(context.attempt, context.batch.unknown_attempts):
        return 0
    if not context.cluster.is_reachable():
        return context.stop(Verdict(Cause.NOT_DELIVERED, f"{context.cluster} does not answer."))
    _discount_absence(context)
    verdict = _planned_node_went(context) or _too_late(context)
    return context.stop(verdict) if verdict else None


def reconcile_starting(context: ReconcileContext) -> Seconds:
    """For an attempt that has been launched."""
    if not context.cluster.is_reachable():
        return 2  # nothing is known of it, so nothing is decided
    _discount_absence(context)
    lifecycle.mark_checked(context.attempt)
    if verdict := _planned_node_went(context) or _too_late(context):
        return context.stop(verdict)
    return _follow_pods(context, may_start=not abandon_lost_nodes(context))


def _discount_absence(context: ReconcileContext) -> None:
    """While the worker or the watcher is down nobody launches or pins, which is no fault of the pool or the job."""
    attempt = context.attempt
    gap = context.now - (attempt.checked_at or attempt.starting_at or attempt.created_at)
    if not attempt.checked_at:
        attempt.unattended += gap
    elif gap > _ABSENCE:
        attempt.unattended += gap - FIRST_CHECK  # not all of it, so that deadlines still come under a slow worker
    attempt.checked_at = context.now


def _follow_pods(context: ReconcileContext, *, may_start: bool = False) -> Seconds:
    attempt = context.attempt
    try:
        barrier.advance(context, may_lift=may_start)
        waited = context.now - (attempt.barrier_lifted_at or attempt.launched_at or context.now)
        if gated := [replica for replica in context.replicas if replica.reason == GATED]:
            if not _pin(context, gated):
                return 0
        elif waited >= FIRST_CHECK and (verdict := pending.inspect(context)):
            return context.stop(verdict)
        if (delay := code_delivery.advance(context)) is not None:
            return delay
    except Refused as refusal:
        return context.stop(admission.verdict_on(context, refusal, Retry.LAUNCH))
    except SpecError as error:
        return context.stop(Verdict(Cause.START_FAILED, str(error)))
    if waited >= FIRST_CHECK and all(map(pending.is_untouched, context.replicas)):
        return _LONGEST_CHECK_INTERVAL.total_seconds()
    # Ever more rarely, since each check lists events. What shows on a pod wakes the attempt at once.
    return min(max(waited, FIRST_CHECK), _LONGEST_CHECK_INTERVAL).total_seconds()


def _pin(context: ReconcileContext, gated: list[Replica]) -> bool:
    """Returns whether all are pinned. A pod's status says that it is gated until the scheduler gets to it."""
    due = [replica for replica in gated if not replica.pinned_at]
    if turn := due[:_PINS_PER_TURN]:
        hostnames = {name: node.hostname for name, node in context.nodes.items()}
        context.objects.pin({replica.pod_name: hostnames.get(replica.node, "") for replica in turn})
        lifecycle.mark_pinned(context.attempt, turn)
    return len(turn) == len(due)


def _nodes_did_not_come(context: ReconcileContext) -> Verdict:
    pool = context.attempt.pool
    if not any(replica.reason == HELD for replica in context.replicas):  # no scaler has seen a pod that is held
        scaling.back_off(pool)
    message = f"{pool} did not deliver its nodes within {format_duration(pool.scale_deadline)}."
    avoid = Avoid(Retry.SCALE_UP, detail=pool.scaler_error)
    return Verdict(Cause.NOT_DELIVERED, f"{message} {pending.last_word(context)}".strip(), avoid=avoid)


def _planned_node_went(context: ReconcileContext) -> Verdict | None:
    """An autoscaler may take an empty node between the plan and the pod's binding. That costs the job nothing."""
    planned = {replica.node for replica in context.replicas if replica.node and is_unbound(replica)}
    usable = [node for node in context.nodes.values() if not node.quarantined]
    if context.waited >= _NODE_SETTLING:
        usable = [node for node in usable if node.ready and node.schedulable]
    if gone := planned - {node.name for node in usable}:
        return Verdict(Cause.NOT_DELIVERED, f"The node {min(gone)} went out of use before the job's pod reached it.")
    return None


def _too_late(context: ReconcileContext) -> Verdict | None:
    deadline, blocked = context.cluster.start_deadline, pending.most_blocked(context.replicas)
    if context.waited >= deadline and not barrier.is_passing(context):
        late = f"Not every replica ran within {format_duration(deadline)}."
        if blocked and not is_unbound(blocked):
            reason = blocked.reason or f"Its node, {blocked.node}, has not reported on it."
            return not_started(blocked, f"{late} {pending.last_word(context) or f'{blocked.name}: {reason}'}")
        message = f"{late} {context.cluster} did not make or place all of its pods. {pending.last_word(context)}"
        return Verdict(Cause.UNSCHEDULABLE, message.strip())
    for replica in context.replicas if context.waited > _STUCK_LIMIT else ():
        if replica.reason == UNSCHEDULABLE:
            message = f"{context.attempt.pool} could not place {replica.name} where it was planned: {replica.message}"
            return Verdict(Cause.UNSCHEDULABLE, message, replica.name)
        if replica.reason == MISCONFIGURED:
            return not_started(replica, f"{context.attempt.pool} cannot start {replica.name}: {replica.message}")
    return None
