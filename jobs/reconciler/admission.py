"""Learns by a dry run whether a cluster admits an attempt, and whose fault it is if not."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from django.utils import timezone

from jobs import workloads
from jobs.kube import dry_run
from jobs.kube.client import Api, Object
from jobs.kube.errors import Refused, Unreachable
from jobs.kube.parallel import in_parallel
from jobs.lifecycle import refusals
from jobs.lifecycle.verdicts import Avoid, Verdict
from jobs.models import Cluster, Installation, Refusal
from jobs.reconciler.context import ReconcileContext
from slipway.spec import SpecError
from slipway.states import Cause, Retry

Result = TypeVar("Result")
_RETRIES_AT_ONCE = 50


class NamespaceRefused(Refused):
    """No job of the team can start on the cluster."""


def in_namespace(context: ReconcileContext, action: Callable[[], Result]) -> Result:
    """Prepares the team's namespace first, and again if the action suggests that someone has removed it."""
    is_fresh = _prepare(context, again=False)
    try:
        return action()
    except Refused as refusal:
        if is_fresh or refusal.status not in (403, 404):
            raise
    _prepare(context, again=True)
    return action()


def try_out(context: ReconcileContext) -> None:
    """Raises Refused, or SpecError if a secret or volume has been taken away."""
    manifests = [*context.manifests, *workloads.barrier_objects(context.launch)]
    in_namespace(context, partial(_try, context.objects.api, manifests))


def create_while_trying_out(context: ReconcileContext) -> list[Object]:
    """As `try_out`, for a launch that follows at once. Returns the manifests that are left to create.

    A Service and what it owns start no pod, so they are made for real, which gives the same answer as a dry run.
    """
    if not context.launch.has_service:
        try_out(context)
        return context.manifests
    jobs = [manifest for manifest in context.manifests if manifest["kind"] == "Job"]
    create = partial(context.objects.create, [manifest for manifest in context.manifests if manifest["kind"] != "Job"])
    try_jobs = partial(_try, context.objects.api, [*jobs, *workloads.barrier_objects(context.launch)])
    calls: list[Callable[[], object]] = [create, try_jobs]
    in_namespace(context, partial(in_parallel, calls))
    return jobs


def verdict_on(context: ReconcileContext, refusal: Refused, retry: Retry) -> Verdict:
    if refusal.invalid_fields and _is_invalid_anywhere(context.objects.api, context.launch):
        return Verdict(Cause.START_FAILED, f"Kubernetes cannot run the job as its spec describes it: {refusal}")
    whole_team = isinstance(refusal, NamespaceRefused | dry_run.ManagedByKueue)
    return Verdict(Cause.REFUSED, _message(context, refusal), avoid=Avoid(retry, whole_team))


def retry_refusals(cluster: Cluster) -> None:
    """Repeats the dry runs that are due. They open no attempt, buy no node and preempt nobody."""
    due = Refusal.objects.filter(pool__cluster=cluster, retry=Retry.DRY_RUN, retry_at__lte=timezone.now())
    due = due.filter(job__finished_at=None).select_related("attempt__pool__cluster")
    installation = Installation.get().label
    for refusal in due.order_by("retry_at")[:_RETRIES_AT_ONCE]:
        _retry(ReconcileContext(refusal.attempt, installation), refusal)


def _retry(context: ReconcileContext, refusal: Refusal) -> None:
    try:
        try_out(context)
    except Refused as again:
        verdict = verdict_on(context, again, Retry.DRY_RUN)
        if verdict.avoid and (refusal.job_id or verdict.avoid.whole_team):
            return refusals.repeat(refusal, verdict.message)
    except Unreachable:
        return refusals.repeat(refusal, refusal.message)  # so that it does not hold up the others
    except SpecError:
        pass  # the job's next attempt fails with that reason
    refusals.clear(Refusal.objects.filter(pk=refusal.pk, attempt=refusal.attempt))


def _try(api: Api, manifests: list[Object]) -> None:
    dry_run.try_pods(api, dry_run.try_objects(api, manifests))


def _prepare(context: ReconcileContext, *, again: bool) -> bool:
    try:
        return context.namespace.prepare(context.objects.api, again=again)
    except Refused as refusal:
        raise NamespaceRefused(refusal.status, str(refusal)) from refusal


def _is_invalid_anywhere(api: Api, launch: workloads.Launch) -> bool:
    """Whether validation rejects the objects even without what the pool's profile adds. Policies name no field."""
    try:
        dry_run.try_objects(api, workloads.render(replace(launch, target=workloads.Target())))
    except Refused as bare:
        return bool(bare.invalid_fields)
    return False


def _message(context: ReconcileContext, refusal: Refused) -> str:
    refused = f"the namespace of {context.namespace.team}" if isinstance(refusal, NamespaceRefused) else "the job"
    return f"{context.attempt.pool} refused {refused}: {str(refusal).rstrip('.')}."
