"""Locking a job, and storing a change together with the event that records it."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from jobs.coordination import wakeups
from jobs.models import Attempt, Event, Hold, Job, Notice
from slipway.states import FINAL, State

log = logging.getLogger("jobs.lifecycle.journal")  # operators filter their logs by this name

# A condition for an UPDATE of the attempts `ids`. It locks their jobs first, by id, all in the one statement.
UNDER_JOB_LOCKS = """job_id = ANY(ARRAY(
    SELECT id FROM jobs_job WHERE id IN (SELECT job_id FROM jobs_attempt WHERE id = ANY(%(ids)s))
    ORDER BY id FOR NO KEY UPDATE))"""


@contextmanager
def locked_job(job_id: str, *only: str) -> Iterator[Job]:
    with transaction.atomic(savepoint=False):
        yield Job.objects.select_for_update(no_key=True).only(*only).get(pk=job_id)


@contextmanager
def locked(attempt: Attempt) -> Iterator[Attempt]:
    """A fresh copy of the attempt, which nothing else can change meanwhile."""
    with locked_job(attempt.job_id) as job:
        fresh = Attempt.objects.with_pool().get(pk=attempt.pk)
        fresh.job = job
        yield fresh


def lock_open(job_ids: Collection[str], cluster_id: int) -> list[Attempt]:
    """These jobs' open attempts on a cluster, with their replicas, locked until the transaction ends."""
    # In the order in which the scheduler locks them, so that neither can wait for the other in a circle.
    locking = Job.objects.filter(pk__in=job_ids).select_for_update(no_key=True).order_by("pk").only("team_id")
    jobs = {job.pk: job for job in locking}
    attempts = Attempt.objects.filter(job__in=jobs, pool__cluster=cluster_id, ended_at=None)
    found = list(attempts.select_related("pool", "allocation").prefetch_related("replicas"))
    for attempt in found:
        attempt.job = jobs[attempt.job_id]
    return found


def new_event(job: Job, code: str, message: str) -> Event:
    job.event_count += 1
    log.info("%s: %s", job.state, message, extra={"job": job.pk})
    return Event(job=job, number=job.event_count, state=job.state, code=code, message=message)


def transition(job: Job, state: State, code: str, message: str) -> Event:
    job.state, job.reason_code, job.reason_message = state, code, message
    if state != State.QUEUED:
        job.place = job.estimated_start = job.not_before = None
        job.start_is_promised, job.line = False, ""
    if state in FINAL:
        job.finished_at, job.wanted_workers, job.awaits_dependencies = timezone.now(), None, False
        Hold.objects.filter(job=job).delete()
    return new_event(job, code, message)


def save_event(event: Event) -> None:
    event.job.save(force_update=True)
    event.save()
    wakeups.announce([event.job])


def queue_notification(job: Job, subject: str, message: str) -> None:
    Notice.objects.create(job=job, subject=subject, message=message)
    wakeups.notify()
