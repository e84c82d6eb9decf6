"""Creates an attempt's objects on its cluster, after a dry run where that pays."""

from collections.abc import Callable
from datetime import timedelta

from jobs import lifecycle
from jobs.coordination import wakeups
from jobs.event_files import polling
from jobs.kube.errors import Refused, Unreachable
from jobs.lifecycle.verdicts import Avoid, Verdict
from jobs.reconciler import admission
from jobs.reconciler.context import ReconcileContext, Seconds
from jobs.slowdown import stretched
from slipway.spec import SpecError
from slipway.states import Cause, Retry, State
from slipway.units import format_duration

FIRST_CHECK = timedelta(seconds=3)  # until then it is normal for a pod to be missing or pending
# A ResourceQuota goes on counting pods for a moment after they have ended.
_QUOTA_LAG = timedelta(seconds=2)
_ERROR_LIMIT = stretched(timedelta(minutes=1))  # for errors that may pass, such as a 429 or a webhook that is down


def launch(context: ReconcileContext) -> Seconds:
    if _dry_run_pays(context) and (delay := dry_run(context)) is not None:
        return delay
    delay = _unless_refused(context, _create, Retry.LAUNCH)
    return FIRST_CHECK.total_seconds() if delay is None else delay


def dry_run(context: ReconcileContext) -> Seconds | None:
    """Returns None if the cluster would admit the attempt."""
    if context.attempt.dry_run_at:
        return None
    if (delay := _unless_refused(context, admission.try_out, Retry.DRY_RUN)) is None:
        lifecycle.mark_dry_run(context.attempt)
        if context.attempt.state == State.SCALING:
            wakeups.schedule()  # which may now ask for its nodes
    return delay


def _dry_run_pays(context: ReconcileContext) -> bool:
    """A single pod on a ready node wastes nothing if it is refused. A gang might start in part, or buy nodes."""
    attempt = context.attempt
    return len(context.replicas) > 1 or attempt.state == State.SCALING or attempt.number > 1


def _create(context: ReconcileContext) -> None:
    manifests = context.manifests
    lifecycle.add_masks(context.attempt, context.launch.secrets.values())
    jobs = admission.in_namespace(context, lambda: context.objects.create(manifests))
    polling.expect(context.attempt)
    if lifecycle.mark_launched(context.attempt):
        context.objects.resume(jobs)


def _unless_refused(
    context: ReconcileContext, action: Callable[[ReconcileContext], None], retry: Retry
) -> Seconds | None:
    try:
        action(context)
    except SpecError as error:
        return context.stop(Verdict(Cause.START_FAILED, str(error)))
    except Refused as refusal:
        if refusal.status == 403 and context.waited < _QUOTA_LAG:
            return 0.9
        return context.stop(admission.verdict_on(context, refusal, retry))
    except Unreachable as error:
        if context.waited < _ERROR_LIMIT:
            raise
        message = f"{context.cluster} answered only with errors for {format_duration(_ERROR_LIMIT)}."
        return context.stop(Verdict(Cause.NOT_STARTED, message, avoid=Avoid(detail=str(error))))
    return None
