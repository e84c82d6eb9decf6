"""`keep_on_failure`: a failed attempt stays `stopping`, with its pods and its quota, until its replicas are let go."""

from datetime import datetime

from django.utils import timezone

from jobs.coordination import wakeups
from jobs.lifecycle.allowances import outcome_of
from jobs.lifecycle.events import locked, new_event, queue_notification, save_event, transition
from jobs.models import Attempt, Hold
from slipway.states import Cause, State
from slipway.text import sentences
from slipway.units import parse_duration

# After any other, the programs must not run on: they diverged, or their time or their room is up.
CAUSES = (Cause.REPLICA_FAILED, Cause.HUNG)
KEPT, LET_GO = "replicas_kept", "replicas_let_go"  # the codes of the events


def is_due(attempt: Attempt) -> bool:
    """Only the attempt with which the job fails is kept, so no restart has to wait."""
    job = attempt.job
    if "keep_on_failure" not in job.spec or attempt.replicas_kept_until or attempt.cause not in CAUSES:
        return False
    return not (job.cancel_requested or attempt.abandoned) and outcome_of(attempt).state == State.FAILED


def begin(attempt: Attempt) -> None:
    with locked(attempt) as attempt:
        job, (until, is_cut_short) = attempt.job, _end_of(attempt)
        if not is_due(attempt):
            return
        attempt.replicas_kept_until, job.wanted_workers = until, None
        attempt.save(update_fields=["replicas_kept_until"])
        Hold.objects.filter(job=job).delete()
        when = f"{until:%Y-%m-%d %H:%M} UTC" + ", when it reaches its max_runtime" * is_cut_short
        message = sentences("The job has failed.", attempt.message, f"Its replicas are kept until {when}.")
        event = transition(job, State.STOPPING, attempt.cause, message)
        event.code = KEPT
        save_event(event)
        queue_notification(job, "failed, and its replicas are kept", message)
        wakeups.schedule()  # a waiting job may have counted on their room


def has_time_left(attempt: Attempt, now: datetime) -> bool:
    return now < _end_of(attempt)[0]


def end(attempt: Attempt, why: str) -> None:
    """Lets the replicas go before their time. The job fails all the same."""
    with locked(attempt) as attempt:
        if not attempt.is_kept:
            return
        attempt.replicas_kept_until = attempt.next_check_at = timezone.now()
        attempt.save(update_fields=["replicas_kept_until", "next_check_at"])
        attempt.job.reason_message = attempt.message
        save_event(new_event(attempt.job, LET_GO, f"Its replicas are kept no longer. {why}"))
        wakeups.advance(attempt.pool.cluster_id)


def make_cause_final(attempt: Attempt) -> None:
    """What befalls its pods and nodes from now on did not cause the failure, and must not restart the job."""
    with locked(attempt):
        Attempt.objects.filter(pk=attempt.pk, cause__in=CAUSES).update(is_cause_final=True)


def _end_of(attempt: Attempt) -> tuple[datetime, bool]:
    """Also whether the time limit sets it. The scheduler has promised other jobs the room from then on."""
    job = attempt.job
    wanted = (attempt.stopping_at or timezone.now()) + parse_duration(job.spec["keep_on_failure"])
    limit = (attempt.running_at or attempt.created_at) + job.max_runtime if job.max_runtime else wanted
    return min(wanted, limit), limit < wanted
