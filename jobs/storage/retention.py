"""Removes the logs, outputs and code of jobs that ended longer ago than the settings keep them."""

import logging
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from jobs.blobs import bucket, store
from jobs.code import expiry
from jobs.coordination.locks import try_lock, wait_for_transaction
from jobs.logs import archive
from jobs.models import (
    Bundle,
    Connection,
    Dependency,
    Job,
    LogChunk,
    NodeFault,
    Quarantine,
    Reading,
    Sample,
    ScalingEvent,
    StackDump,
    Sweep,
)
from jobs.storage import outputs, purging
from slipway.states import UNFINISHED

log = logging.getLogger(__name__)

_BUNDLES_AT_ONCE = 20  # of up to 4 MiB each


def expire() -> None:
    with try_lock("retention") as held:
        if held:
            expire_logs()
            expire_files()
            expire_outputs()
            expiry.expire(timezone.now())
            with suppress(bucket.Unavailable):  # it has been logged, and the next run tries again
                store.remove_unused()
            with suppress(bucket.Unavailable):
                archive.archive_due(timezone.now())


def expire_logs() -> None:
    if not settings.SLIPWAY_LOG_RETENTION:
        return
    before = timezone.now() - settings.SLIPWAY_LOG_RETENTION
    purging.delete(ScalingEvent.objects.filter(at__lt=before))
    purging.delete(NodeFault.objects.filter(at__lt=before))
    purging.delete(Quarantine.objects.filter(ended_at__lt=before))
    purging.purge(Job.objects.filter(finished_at__lt=before), "logs_removed_at", _with_the_log)


def expire_files() -> None:
    """Also removes the bundles of deleted templates."""
    now = timezone.now()
    if settings.SLIPWAY_FILE_RETENTION:
        due = purging.jobs_past(settings.SLIPWAY_FILE_RETENTION).exclude(bundle=None)
        for ids in purging.batches(due, purging.JOBS_AT_ONCE):
            Job.objects.filter(pk__in=ids).update(bundle=None, files_removed_at=now)
    unused = Bundle.objects.filter(jobs=None, templates=None, used_at__lt=now - timedelta(days=1))
    for digests in purging.batches(unused, _BUNDLES_AT_ONCE):
        with transaction.atomic():  # a submission of the same files locks the row, and renews `used_at`
            locked = unused.filter(pk__in=digests).select_for_update(of=["self"], skip_locked=True)
            Bundle.objects.filter(pk__in=list(locked.values_list("pk", flat=True))).only("pk").delete()


def expire_outputs() -> None:
    if not settings.SLIPWAY_OUTPUT_RETENTION:
        return
    out_of_reach = set()
    for job in _past_their_term().order_by("finished_at").iterator():
        if (job.team_id, job.output_volume_id) not in out_of_reach:
            try:
                with try_lock(f"outputs {job.pk}") as held:
                    if held and not _is_needed(job):
                        outputs.remove(job)
            except outputs.Unavailable as error:
                out_of_reach.add((job.team_id, job.output_volume_id))
                log.warning("%s", error, extra={"job": job.pk})


def keep_while_submitting(ids: Collection[str]) -> None:
    """Until the transaction ends, the outputs of these jobs or sweeps stay. It waits for a removal that has begun."""
    if ids and settings.SLIPWAY_OUTPUT_RETENTION:
        named = _past_their_term().filter(Q(pk__in=ids) | Q(sweep__in=ids))
        for pk in named.order_by("pk").values_list("pk", flat=True):
            wait_for_transaction(f"outputs {pk}")


def _past_their_term() -> QuerySet[Job]:
    ended = Job.objects.filter(finished_at__lt=timezone.now() - settings.SLIPWAY_OUTPUT_RETENTION)
    return ended.filter(outputs_removed_at=None).exclude(output_volume=None)


def _is_needed(job: Job) -> bool:
    """By a job that has not ended, or by one that a search has yet to create."""
    readers = Job.objects.filter(Q(state__in=UNFINISHED) | Q(sweep__in=Sweep.objects.filter(to_create__gt=0)))
    on_it = Q(on_job=job) | (Q(on_sweep=job.sweep_id) if job.sweep_id else Q())
    as_input = Dependency.objects.filter(on_it).exclude(input_path="").values("job")
    return readers.filter(Q(pk__in=as_input) | Q(spec__resume_from=job.pk)).exists()


def _with_the_log(job_ids: Collection[str]) -> list[QuerySet[Any]]:
    connections = Connection.objects.filter(job__in=job_ids)
    latest = connections.exclude(kind=Connection.READER).order_by("job", "-seen_at").distinct("job")
    return [
        *(model.objects.filter(replica__attempt__job__in=job_ids) for model in (LogChunk, Sample, Reading)),
        StackDump.objects.filter(attempt__job__in=job_ids),
        connections.exclude(pk__in=latest.values("pk")),  # a session shows when it was last used
    ]
