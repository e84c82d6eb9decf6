"""Reconciles an attempt until every replica runs: wait for nodes, launch, pin, and keep the deadlines."""

from datetime import timedelta

from jobs import lifecycle
from jobs.clusters import scaling
from jobs.clusters.scalers import scaler_of
from jobs.kube.errors import Refused
from jobs.kube.pods import GATED, HELD, MISCONFIGURED, UNSCHEDULABLE, is_unbound
from jobs.lifecycle.verdicts import Avoid, Verdict, not_started
from jobs.reconciler import admission, barrier, code_delivery, launching, pending, rendering
from jobs.reconciler.context import ReconcileContext, Seconds
from jobs.reconciler.launching import FIRST_CHECK
from jobs.reconciler.node_loss import abandon_lost_nodes
from jobs.reconciler.orphans import defer_to_unknown_attempt
from jobs.slowdown import stretched
from slipway.spec import SpecError
from slipway.states import Cause, Retry
from slipway.units import format_duration

_LONGEST_CHECK_INTERVAL = timedelta(seconds=15)
_ABSENCE = _LONGEST_CHECK_INTERVAL + timedelta(seconds=10)
_NODE_SETTLING = stretched(
    timedelta(seconds=5)
)  # a node that has just joined can be tainted or unready again for a moment
_STUCK_LIMIT = stretched(timedelta(seconds=30))  # for a pod that is unschedulable or misconfigured, which seldom passes


def reconcile_scaling(context: ReconcileContext) -> Seconds:
    attempt, pool, is_reachable = context.attempt, context.attempt.pool, context.cluster.is_reachable()
    if not attempt.launched_at and defer_to_unknown_attempt(attempt):
        return 0
    if attempt.launched_at and not is_reachable:
        return 2  # its nodes may well have come
    _discount_absence(context)
    left = pool.scale_deadline - context.waited
    if left <= timedelta(0):
        return context.stop(_nodes_did_not_come(context))
    if is_reachable and scaler_of(pool).needs_pending_pods:
        return _launch_and_pin(context)
    if is_reachable and (delay := launching.dry_run(context)) is not None:
        return delay
    if pool.scaler_error:
        message = f"{pool} cannot be grown: its scaler reports an error, which admins can read."
        lifecycle.warn_once(attempt, "scaler_error", message)
    return min(left.total_seconds(), 5)


def reconcile_starting(context: ReconcileContext) -> Seconds:
    attempt, cluster = context.attempt, context.cluster
    if not attempt.launched_at and defer_to_unknown_attempt(attempt):
        return 0
    if not cluster.is_reachable():
        # Once launched, nothing is known of it, and nothing is decided.
        return 2 if attempt.launched_at else context.stop(Verdict(Cause.NOT_DELIVERED, f"{cluster} does not answer."))
    _discount_absence(context)
    if verdict := _planned_node_went(context) or _too_late(context):
        return context.stop(verdict)
    nodes_in_doubt = bool(attempt.launched_at) and abandon_lost_nodes(context)
    return _launch_and_pin(context, may_start=not nodes_in_doubt)


def _discount_absence(context: ReconcileContext) -> None:
    """While the worker or the watcher is down nobody launches or pins, which is no fault of the pool or the job."""
    attempt = context.attempt
    gap = context.now - (attempt.checked_at or attempt.starting_at or attempt.created_at)
    if not attempt.checked_at:
        attempt.unattended += gap
    elif gap > _ABSENCE:
        attempt.unattended += gap - FIRST_CHECK  # not all of it, so that deadlines still come under a slow worker
    attempt.checked_at = context.now
    lifecycle.mark_checked(attempt)


def _launch_and_pin(context: ReconcileContext, *, may_start: bool = False) -> Seconds:
    attempt = context.attempt
    if not attempt.launched_at:
        return launching.launch(context)
    try:
        barrier.advance(context, may_lift=may_start)
        waited = context.now - (attempt.barrier_lifted_at or attempt.launched_at)
        if gated := [replica for replica in context.replicas if replica.reason == GATED]:
            pins = rendering.hostnames(attempt.pool, gated)
            for replica in gated:
                context.objects.pin(replica.pod_name, pins.get(replica.node, ""))
        elif waited >= FIRST_CHECK and (verdict := pending.inspect(context)):
            return context.stop(verdict)
        if (delay := code_delivery.advance(context)) is not None:
            return delay
    except Refused as refusal:
        return context.stop(admission.verdict_on(context, refusal, Retry.LAUNCH))
    except SpecError as error:
        return context.stop(Verdict(Cause.START_FAILED, str(error)))
    # Ever more rarely, since each check lists events. What shows on a pod wakes the attempt at once.
    return min(max(waited, FIRST_CHECK), _LONGEST_CHECK_INTERVAL).total_seconds()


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
    usable = context.attempt.pool.nodes.filter(name__in=planned, quarantined=False)
    if context.waited >= _NODE_SETTLING:
        usable = usable.filter(ready=True, schedulable=True)
    if gone := planned - set(usable.values_list("name", flat=True)):
        return Verdict(Cause.NOT_DELIVERED, f"The node {min(gone)} went out of use before the job's pod reached it.")
    return None


def _too_late(context: ReconcileContext) -> Verdict | None:
    deadline, blocked = context.cluster.start_deadline, pending.most_blocked(context.replicas)
    if context.waited >= deadline and not barrier.is_passing(context):
        late = f"Not every replica ran within {format_duration(deadline)}."
        if blocked and not is_unbound(blocked):
            return not_started(blocked, f"{late} {pending.last_word(context) or f'{blocked.name}: {blocked.reason}'}")
        message = f"{late} {context.cluster} did not make or place all of its pods. {pending.last_word(context)}"
        return Verdict(Cause.UNSCHEDULABLE, message.strip())
    for replica in context.replicas if context.waited > _STUCK_LIMIT else ():
        if replica.reason == UNSCHEDULABLE:
            message = f"{context.attempt.pool} could not place {replica.name} where it was planned: {replica.message}"
            return Verdict(Cause.UNSCHEDULABLE, message, replica.name)
        if replica.reason == MISCONFIGURED:
            return not_started(replica, f"{context.attempt.pool} cannot start {replica.name}: {replica.message}")
    return None
