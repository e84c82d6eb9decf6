"""The goodput of a job. For that of teams and pools, see `jobs.accounting.goodput`."""

from collections.abc import Collection
from dataclasses import dataclass

from django.db.models import Max, Min
from django.utils import timezone

from jobs.goodput.division import Billed, Goodput, Run, Startup, divide, held, running_since
from jobs.models import Attempt, Job, Replica


@dataclass(frozen=True)
class Interruption:
    attempt: Attempt
    lost_gpu_hours: float | None  # None where it is unknown


@dataclass(frozen=True)
class JobGoodput(Goodput):
    attempts: list[Interruption]


def of_job(job: Job) -> JobGoodput | None:
    """None until it has been billed for GPUs."""
    if not job.attempt_count:
        return None
    rows, now = {}, timezone.now()
    started = startups([attempt.pk for attempt in job.attempts.all() if attempt.running_at])
    for attempt in job.attempts.all():
        if (allocation := attempt.allocation) and allocation.gpu_type_id and (charges := allocation.charges.all()):
            billed = [Billed(charge.started_at, charge.ended_at, charge.quantity, charge.gpus) for charge in charges]
            is_followed = attempt.number < job.attempt_count or bool(attempt.ended_at and not job.finished_at)
            running_at = running_since(attempt.running_at, started.get(attempt.pk), billed)
            failed_at = attempt.stopping_at if attempt.replicas_kept_until else None
            run = Run(
                attempt.cause, is_followed, running_at, attempt.kept_until, allocation.ended_at, billed, failed_at
            )
            rows[attempt] = held(run, allocation.started_at, now)
    if not rows:
        return None
    whole = divide(rows.values())
    each = [
        Interruption(attempt, interruption.lost_gpu_hours)
        for attempt, row in rows.items()
        for interruption in divide([row]).interruptions
    ]
    return JobGoodput(whole.parts, whole.incomplete, whole.interruptions, each)


def startups(attempt_ids: Collection[int]) -> dict[int, Startup]:
    """Attempts from before bindings were recorded have none."""
    replicas = Replica.objects.filter(attempt__in=attempt_ids).order_by()
    rows = replicas.values_list("attempt").annotate(Min("bound_at"), Max("started_at"))
    return {pk: Startup(bound_at, started_at) for pk, bound_at, started_at in rows if bound_at and started_at}
