"""Finds out why a launched attempt's pods are missing or pending: says so, or gives a verdict."""

import re
from datetime import timedelta

from jobs import lifecycle, workloads
from jobs.kube import dry_run, events
from jobs.kube.attempts import suspender_of
from jobs.kube.client import Object
from jobs.kube.errors import Refused, Unreachable
from jobs.kube.pods import AT_BARRIER, IMAGE_REASONS, UNSCHEDULABLE
from jobs.lifecycle.verdicts import Avoid, Verdict, bad_image
from jobs.models import Replica
from jobs.reconciler import admission
from jobs.reconciler.context import ReconcileContext
from slipway.slowdown import stretched
from slipway.states import Cause, ReplicaState, Retry, State

_ADDRESS = re.compile(r"https?://[^\s\"]+|\b\d+(?:\.\d+){3}(?::\d+)?")  # of a webhook, which members should not see
_FAILED_CREATE_LIMIT = stretched(timedelta(minutes=1))
# The autoscaler also says so in passing, as while a new node boots.
_NO_SCALE_UP_LIMIT = stretched(timedelta(minutes=1))


def inspect(context: ReconcileContext) -> Verdict | None:
    if roles := {replica.role for replica in context.replicas if replica.state == ReplicaState.PLANNED}:
        return _find_missing_pods(context, roles)
    if context.attempt.state == State.SCALING and (verdict := _scale_up_declined(context)):
        return verdict
    if (pending := most_blocked(context.replicas)) and pending.reason != AT_BARRIER and not is_untouched(pending):
        _explain(context, pending)
    return None


def is_untouched(replica: Replica) -> bool:
    """Its pod is on a node whose kubelet has yet to report on it, so no event can say more."""
    return replica.state == ReplicaState.PENDING and bool(replica.bound_at) and not (replica.reason or replica.message)


def most_blocked(replicas: list[Replica]) -> Replica | None:
    pending = [replica for replica in replicas if replica.state == ReplicaState.PENDING]
    return max(
        pending,
        key=lambda r: (r.reason == UNSCHEDULABLE, bool(r.message), r.reason != AT_BARRIER, not is_untouched(r)),
        default=None,
    )


def last_word(context: ReconcileContext) -> str:
    """What the cluster last said about the attempt's pods, so that a verdict can keep the cause."""
    job = context.attempt.job
    return job.reason_message if job.reason_code in context.attempt.warnings else ""


def suspension(context: ReconcileContext, jobs: list[Object]) -> Verdict | None:
    """Whether another controller has suspended a Job again. That removes its pods."""
    if not (manager := next(filter(None, map(suspender_of, jobs)), None)):
        return None
    if "kueue" in manager:
        return admission.verdict_on(context, dry_run.ManagedByKueue(context.objects.namespace), Retry.LAUNCH)
    return Verdict(Cause.REFUSED, f"On {context.cluster}, {manager} suspended the job's Kubernetes Job.")


def _explain(context: ReconcileContext, pending: Replica) -> None:
    attempt, barrier = context.attempt, workloads.barrier_name(context.attempt.job_id, context.attempt.number)
    about = context.objects.events(about=pending.pod_name)
    event = events.most_relevant([event for event in about if barrier not in event.get("message", "")])
    if pending.reason in IMAGE_REASONS:
        lifecycle.warn_once(attempt, "image_pull", bad_image(pending).message)
    elif event:
        if event["reason"] == "FailedMount":  # someone may have deleted its ConfigMap or Secret
            lifecycle.add_masks(attempt, context.launch.secrets.values())
            context.objects.create([m for m in context.manifests if m["kind"] != "Job"], is_launched=True)
        lifecycle.warn_once(attempt, event["reason"][:30], f"{pending.name}: {event.get('message', '')}")
    elif pending.message:
        lifecycle.warn_once(attempt, pending.reason[:30], f"{pending.name}: {pending.message}")


def _scale_up_declined(context: ReconcileContext) -> Verdict | None:
    """The autoscaler adds what it can, so a part of the gang may be running and holding GPUs."""
    unplaced = {replica.pod_name: replica for replica in context.replicas if replica.reason == UNSCHEDULABLE}
    if not unplaced or context.waited < _NO_SCALE_UP_LIMIT:
        return None
    for declined in context.objects.events(reason=events.NO_SCALE_UP):
        replica = unplaced.pop(declined["involvedObject"]["name"], None)
        if replica and context.now - events.first_seen(declined) >= _NO_SCALE_UP_LIMIT:
            if events.promise_a_node(context.objects.events(about=replica.pod_name)):
                continue
            message = f"The autoscaler of {context.attempt.pool} adds no node for {replica.name}: {declined['message']}"
            return Verdict(Cause.NOT_DELIVERED, message, avoid=Avoid(Retry.SCALE_UP))
    return None


def _find_missing_pods(context: ReconcileContext, roles: set[str]) -> Verdict | None:
    jobs = context.objects.jobs()
    if len(jobs) < len({replica.role for replica in context.replicas}):
        return Verdict(Cause.EVICTED, f"Its Kubernetes Job was deleted on {context.cluster}.")
    if verdict := suspension(context, jobs):
        return verdict
    context.objects.resume(jobs)  # the launch may have died before it did
    for job in jobs:
        if job["metadata"]["labels"][workloads.ROLE_LABEL] in roles and (
            failures := context.objects.events(about=job["metadata"]["name"], reason="FailedCreate")
        ):
            return _judge_failed_create(context, jobs, failures[-1])
    return None


def _judge_failed_create(context: ReconcileContext, jobs: list[Object], event: Object) -> Verdict | None:
    """An event has no status code. The same request as a dry run has one, which tells a refusal from an error."""
    answer = _ADDRESS.sub("(an address)", event["message"])
    message = f"{context.attempt.pool} did not make the job's pods: {answer}"
    if context.now - events.first_seen(event) > _FAILED_CREATE_LIMIT:
        return Verdict(
            Cause.REFUSED, message, avoid=Avoid(detail="" if answer == event["message"] else event["message"])
        )
    lifecycle.warn_once(context.attempt, Cause.REFUSED, message)
    jobs = [{"kind": "Job", **job} for job in jobs]  # a list's items lack it
    try:
        admission.in_namespace(context, lambda: dry_run.try_pods(context.objects.api, jobs, together=False))
    except Refused as refusal:
        # A gang's own pods may have used up a quota, so a later dry run that passes proves nothing.
        return admission.verdict_on(context, refusal, Retry.LAUNCH if len(context.replicas) > 1 else Retry.DRY_RUN)
    except Unreachable:
        pass  # as when a webhook is down, which the event says better
    return None
