"""Deletes what has expired, in statements of bounded size that each commit by themselves."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from django.conf import settings
from django.db.models import Exists, Max, OuterRef, QuerySet
from django.utils import timezone

from jobs.models import Job

JOBS_AT_ONCE, ROWS_AT_ONCE = 20, 2000


def jobs_past(term: timedelta) -> QuerySet[Job]:
    """Whose curves or inline files may go. A sweep that goes on may need those of all its jobs."""
    jobs = Job.objects.filter(finished_at__lt=timezone.now() - term).exclude(sweep__to_create__gt=0)
    jobs = jobs.exclude(Exists(Job.objects.unfinished().filter(sweep=OuterRef("sweep"))))
    return jobs if settings.SLIPWAY_EXPIRE_OLDER_JOBS else jobs.filter(predates_expiry=False)


def purge(due: QuerySet[Job], mark: str, rows_of: Callable[[Collection[str]], Iterable[QuerySet[Any]]]) -> None:
    """Sets the time `mark` on a batch of jobs before it deletes their rows, so that no remainder is shown as whole."""

    def delete_rows(job_ids: Collection[str]) -> None:
        for rows in rows_of(job_ids):
            delete(rows)

    if last := Job.objects.aggregate(at=Max(mark))["at"]:  # the run before may have died in this batch
        for ids in batches(Job.objects.filter(**{mark: last}), JOBS_AT_ONCE):
            delete_rows(ids)
    for ids in batches(due.filter(**{mark: None}), JOBS_AT_ONCE):
        Job.objects.filter(pk__in=ids).update(**{mark: timezone.now()})
        delete_rows(ids)


def delete(rows: QuerySet[Any]) -> None:
    for ids in batches(rows, ROWS_AT_ONCE):
        rows.model.objects.filter(pk__in=ids).delete()


def batches(rows: QuerySet[Any], size: int) -> Iterator[list[Any]]:
    """Of primary keys, from one scan."""
    keys = rows.order_by().values_list("pk", flat=True).iterator()
    while batch := list(islice(keys, size)):
        yield batch
