"""Changes a job's name, tags, priority or time limit after it has been submitted."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.utils import timezone

from jobs import lifecycle
from jobs.coordination import heavy, locks
from jobs.models import Attempt, Hold, Job
from jobs.scheduling.cache import Cache
from jobs.scheduling.planner.extending import longest_extension
from jobs.submission.submitting import Conflict
from quotas import budgets, days
from quotas.models import Viewer
from slipway.spec import Problem, SpecError, parse_spec
from slipway.spec.changes import parse_changes
from slipway.states import Change, State
from slipway.units import format_duration

_MAX_LIGHT_JOBS = 1000  # unfinished ones of all teams, which an extension reads if any has a promised start


@transaction.atomic
def update(job: Job, data: object, user: Viewer) -> None:
    """Makes all of the changes or none. Raises SpecError for a bad one, and Conflict for an untimely one."""
    changes = parse_changes(data)
    if changes.priority or changes.max_runtime:
        locks.lock_for_transaction("schedule")  # or a pass could make a promise from the old values
    with lifecycle.locked_job(job.pk) as job:
        old = _as_in_a_spec(job.name, job.priority, job.max_runtime, job.tags)
        wanted = _as_in_a_spec(changes.name, changes.priority, changes.max_runtime, changes.tags_from(job.tags))
        new = {key: value for key, value in wanted.items() if value not in (None, old[key])}
        if not new:
            return
        if new.keys() & {"priority", "max_runtime"} and (job.is_finished or job.cancel_requested):
            raise Conflict(f"The job is {job.state}, so only its name and tags can be changed.")
        spec = parse_spec(job.spec | new)
        if spec.max_runtime and "max_runtime" in new:
            _check_limit(job, spec.max_runtime)
            job.max_runtime = spec.max_runtime
        job.original_spec, job.spec = job.submitted_spec, job.spec | new
        job.name, job.tags, job.demand = spec.name, list(spec.tags), job.demand | {"priority": spec.priority}
        messages = {
            Change[key.upper()]: f"{user} changed its {key} from {_shown(old[key])} to {_shown(value)}."
            for key, value in new.items()
        }
        lifecycle.record_changes(job, messages)


def _as_in_a_spec(name: str | None, priority: str | None, limit: timedelta | None, tags: list[str]) -> dict[str, Any]:
    return {"name": name, "priority": priority, "max_runtime": limit and format_duration(limit), "tags": tags}


def _shown(value: str | list[str] | None) -> str:
    return (", ".join(value) if isinstance(value, list) else value) or "none"


def _check_limit(job: Job, limit: timedelta) -> None:
    longest, now = job.longest_runtime, timezone.now()
    added = limit - job.max_runtime if job.max_runtime else timedelta(0)
    if longest and limit > longest:
        raise SpecError([Problem("max_runtime", f"{job.team} allows at most {format_duration(longest)}.")])
    if not (attempt := job.attempts.filter(ended_at=None).with_pool().first()):
        return
    if attempt.state == State.STOPPING:
        raise Conflict("The job is stopping, so it is too late to change this attempt's max_runtime.")
    ran = now - (attempt.running_at or now)
    if limit <= ran:
        raise Conflict(f"It has run for {format_duration(ran)} already. Give a longer max_runtime, or cancel it.")
    if added > timedelta(0):
        if attempt.is_stale:
            raise Conflict(f"{attempt.pool.cluster} does not answer, so the job's deadline there cannot be moved.")
        _check_budgets(job, attempt, limit - ran, now)
        _check_promises(job, limit - added, added, now)


def _check_budgets(job: Job, attempt: Attempt, left: timedelta, now: datetime) -> None:
    """What is left of each budget must pay for the rest of the attempt, as far as that falls in this month."""
    if not (allocation := attempt.allocation):
        return
    nodes = sum(attempt.pool.share_of_node(replica.cpu, replica.memory) for replica in attempt.replicas.all())
    per_hour: dict[str | None, Decimal] = {allocation.gpu_type_id: Decimal(allocation.count)}
    per_hour[None] = allocation.price * Decimal(allocation.count or nodes)
    for budget in budgets.budgets_of([job.team], now):
        hours = min(left, days.start_of(budget.resets_on) - now) / timedelta(hours=1)
        needed = per_hour.get(budget.gpu_type, 0) * Decimal(hours)
        if needed and budget.used + needed > budget.allowed:
            amount = f"{needed:,.1f} GPU-hours" if budget.gpu_type else budgets.money(needed)
            raise Conflict(f"Running to that limit needs {amount} more, which the budget lacks. {budget.message}")


def _check_promises(job: Job, limit: timedelta, added: timedelta, now: datetime) -> None:
    if not Hold.objects.exclude(start_by=None).exists():
        return
    heavy.defer_if(lambda: Job.objects.unfinished().count() > _MAX_LIGHT_JOBS)
    allowed = longest_extension(Cache.fresh(now).snapshot(), job.pk)
    if added.total_seconds() > allowed:
        most = format_duration(limit + timedelta(seconds=int(allowed)))
        raise Conflict(f"Its room is promised to a job that waits, so its max_runtime can be at most {most}.")
