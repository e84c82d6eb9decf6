"""Into the queue, through it and out of it. A scheduling pass handles thousands of jobs, so these write in bulk."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import connection, transaction
from django.utils import timezone

from jobs.coordination import wakeups
from jobs.lifecycle.dependencies import WAITING
from jobs.lifecycle.events import new_event, transition
from jobs.models import Attempt, Event, Hold, Job, Pool, Replica
from quotas.models import Allocation
from slipway.states import State

_QUEUE_FIELDS = [
    *("state", "reason_code", "reason_message", "line", "place", "estimated_start", "start_is_promised"),
    *("not_before", "was_idle", "attempt_count", "event_count"),
]
_SAVE_ALL = f"""
UPDATE jobs_job SET {", ".join(f"{field} = saved.{field}" for field in _QUEUE_FIELDS)}
FROM json_populate_recordset(NULL::jobs_job, %s) AS saved WHERE jobs_job.id = saved.id
"""


@dataclass(frozen=True)
class Admission:
    job_id: str
    pool: Pool
    zone: str
    replicas: list[Replica]  # unsaved, and of no attempt yet
    scaling: bool
    message: str
    notes: list[dict[str, Any]]
    over_limit: bool = False
    yields_to: Sequence[str] = ()


@dataclass(frozen=True)
class Explanation:
    job_id: str
    code: str
    message: str
    place: int
    estimated_start: datetime | None = None
    promised: bool = False
    line: str = ""


@transaction.atomic(savepoint=False)
def enqueue(jobs: Sequence[Job], waits_for: str = "") -> None:
    """With `waits_for`, a message, they stay out of the line until their dependencies are met."""
    events = [new_event(job, "submitted", f"Submitted by {job.owner}.") for job in jobs]
    for job in jobs if waits_for else ():
        job.awaits_dependencies = True
        events.append(transition(job, State.QUEUED, WAITING, waits_for))
    Job.objects.bulk_create(jobs)
    Event.objects.bulk_create(events)
    wakeups.schedule()
    wakeups.announce(jobs)


@transaction.atomic(savepoint=False)
def admit(admissions: Sequence[Admission]) -> list[Attempt]:
    """Opens an attempt for each job that is still queued, and charges its GPUs."""
    jobs = _lock_queued(admission.job_id for admission in admissions)
    now = timezone.now()
    attempts, replicas, events = [], [], []
    for admission in admissions:
        if job := jobs.get(admission.job_id):
            state = State.SCALING if admission.scaling else State.STARTING
            events.append(transition(job, state, state, admission.message))
            attempts.append(_open_attempt(job, admission, now))
            for replica in admission.replicas:
                replica.attempt = attempts[-1]
                replicas.append(replica)
    Allocation.objects.bulk_create(attempt.allocation for attempt in attempts if attempt.allocation)
    Attempt.objects.bulk_create(attempts)
    Replica.objects.bulk_create(replicas)
    Hold.objects.filter(job__in=jobs).delete()
    for cluster_id in {attempt.pool.cluster_id for attempt in attempts}:
        wakeups.advance(cluster_id)
    _save_all(list(jobs.values()), events)
    return attempts


@transaction.atomic(savepoint=False)
def explain(explanations: Sequence[Explanation]) -> None:
    """Says why jobs wait. Pass only what has changed; an event is added where the code has."""
    jobs = _lock_queued(explanation.job_id for explanation in explanations)
    events = []
    for explanation in explanations:
        if job := jobs.get(explanation.job_id):
            if job.reason_code != explanation.code:
                events.append(new_event(job, explanation.code, explanation.message))
            job.reason_code, job.reason_message, job.place = explanation.code, explanation.message, explanation.place
            job.estimated_start, job.start_is_promised = explanation.estimated_start, explanation.promised
            job.line = explanation.line
    _save_all(list(jobs.values()), events)


def _open_attempt(job: Job, admission: Admission, now: datetime) -> Attempt:
    pool, gpus = admission.pool, sum(replica.charged_gpus or 0 for replica in admission.replicas)
    allocation = None
    if gpus if pool.gpu_type_id else pool.node_price:
        allocation = Allocation(
            team_id=job.team_id,
            member_id=job.owner_id,
            gpu_type_id=pool.gpu_type_id,
            count=gpus,
            cluster=pool.cluster.name,
            price=pool.unit_price,
            started_at=now,
        )
    job.attempt_count += 1
    job.was_idle = False
    return Attempt(
        job=job,
        number=job.attempt_count,
        pool=pool,
        zone=admission.zone,
        allocation=allocation,
        placement_notes=admission.notes,
        over_limit=admission.over_limit,
        yields_to=list(admission.yields_to),
        state=job.state,
        created_at=now,
        starting_at=None if admission.scaling else now,
    )


def _lock_queued(ids: Iterable[str]) -> dict[str, Job]:
    queued = Job.objects.filter(state=State.QUEUED).only("team_id", "owner_id", *_QUEUE_FIELDS)
    return queued.select_for_update(no_key=True).in_bulk(list(ids))


def _save_all(jobs: list[Job], events: list[Event]) -> None:
    # Not bulk_update, which builds a CASE over all rows for each field and is many times slower.
    rows = [{field: getattr(job, field) for field in ("id", *_QUEUE_FIELDS)} for job in jobs]
    with connection.cursor() as cursor:
        cursor.execute(_SAVE_ALL, [json.dumps(rows, default=str)])
    Event.objects.bulk_create(events)
    wakeups.announce(jobs)
