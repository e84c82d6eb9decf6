"""Creates attempts' objects on their cluster, after a dry run where that pays.

The attempts of a batch call the cluster at the same time, each in a thread. Only the caller's uses the database.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from jobs import lifecycle
from jobs.coordination import wakeups
from jobs.event_files import polling
from jobs.kube.client import Object
from jobs.kube.errors import Refused, Unreachable
from jobs.lifecycle.verdicts import Avoid, Verdict
from jobs.reconciler import admission
from jobs.reconciler.context import ReconcileContext, Seconds
from slipway.slowdown import stretched
from slipway.spec import SpecError
from slipway.states import Cause, Retry, State
from slipway.units import format_duration

FIRST_CHECK = timedelta(seconds=3)  # until then it is normal for a pod to be missing or pending
# A ResourceQuota goes on counting pods for a moment after they have ended.
_QUOTA_LAG = stretched(timedelta(seconds=2))
_ERROR_LIMIT = stretched(timedelta(minutes=1))  # for errors that may pass, such as a 429 or a webhook that is down
_WAIT_FOR_SLOWEST = 0.25  # seconds, after which those of a batch that are ready go on without the rest


class Failure(NamedTuple):
    error: Exception
    retry: Retry  # how a refusal is tried again


Failures = dict[ReconcileContext, Failure]


def launch_all(contexts: Sequence[ReconcileContext]) -> Failures:
    """`conclude` has to follow for each."""
    failures: Failures = {}
    with ThreadPoolExecutor(len(contexts), "launch") as threads:
        creating = {}
        for context in contexts:
            with _noting(failures, context):
                lifecycle.add_masks(context.attempt, context.launch.secrets.values())  # reads all that _create needs
                creating[threads.submit(_create, context, failures)] = context
        while creating:
            created = {creating.pop(done): done.result() for done in wait(creating, _WAIT_FOR_SLOWEST).done}
            for context in _mark_launched([context for context in created if context not in failures], failures):
                threads.submit(_resume, context, created[context], failures)
    return failures


def conclude(context: ReconcileContext, failure: Failure | None) -> Seconds:
    """Stops the attempt if its failure will not pass. Raises the error if it may."""
    if not failure:
        return FIRST_CHECK.total_seconds()
    error = failure.error
    if isinstance(error, SpecError):
        return context.stop(Verdict(Cause.START_FAILED, str(error)))
    if isinstance(error, Refused):
        if error.status == 403 and context.waited < _QUOTA_LAG:
            return 0.9
        return context.stop(admission.verdict_on(context, error, failure.retry))
    if isinstance(error, Unreachable) and context.waited >= _ERROR_LIMIT:
        message = f"{context.cluster} answered only with errors for {format_duration(_ERROR_LIMIT)}."
        return context.stop(Verdict(Cause.NOT_STARTED, message, avoid=Avoid(detail=str(error))))
    raise error


def launch(context: ReconcileContext) -> Seconds:
    return conclude(context, launch_all([context]).get(context))


def dry_run(context: ReconcileContext) -> Seconds | None:
    """For an attempt that needs new nodes. Returns None if the cluster would admit it."""
    if context.attempt.dry_run_at:
        return None
    try:
        admission.try_out(context)
    except (SpecError, Refused, Unreachable) as error:
        return conclude(context, Failure(error, Retry.DRY_RUN))
    lifecycle.mark_dry_run(context.attempt)
    wakeups.schedule()  # which may now ask for its nodes
    return None


def _needs_dry_run(context: ReconcileContext) -> bool:
    """A single pod on a ready node wastes nothing if it is refused. A gang might start in part."""
    attempt = context.attempt
    if attempt.dry_run_at or attempt.state == State.SCALING:  # it had one before its nodes were asked for
        return False
    return len(context.replicas) > 1 or attempt.number > 1


def _create(context: ReconcileContext, failures: Failures) -> list[Object]:
    """Returns its Jobs, suspended."""
    with _noting(failures, context, Retry.DRY_RUN):
        manifests = admission.create_while_trying_out(context) if _needs_dry_run(context) else context.manifests
        with _noting(failures, context):
            return admission.in_namespace(context, lambda: context.objects.create(manifests))
    return []


def _mark_launched(contexts: list[ReconcileContext], failures: Failures) -> list[ReconcileContext]:
    """Returns those that have not been stopped meanwhile."""
    for context in contexts:
        with _noting(failures, context):
            polling.expect(context.attempt)
    marked = lifecycle.mark_launched(*(context.attempt for context in contexts if context not in failures))
    return [context for context in contexts if context.attempt.pk in marked]


def _resume(context: ReconcileContext, jobs: list[Object], failures: Failures) -> None:
    with _noting(failures, context):
        context.objects.resume(jobs)


@contextmanager
def _noting(failures: Failures, context: ReconcileContext, retry: Retry = Retry.LAUNCH) -> Iterator[None]:
    """One attempt's error must not hold up the others of its batch."""
    try:
        yield
    except Exception as error:
        failures[context] = Failure(error, retry)
