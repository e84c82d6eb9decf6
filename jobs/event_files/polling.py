"""When, and through which pod, a job's event files are read. One worker thread does it for each cluster."""

import logging
import time
from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from jobs.clusters.connections import connect, namespace_name
from jobs.coordination import wakeups
from jobs.coordination.locks import try_lock
from jobs.event_files import reading
from jobs.event_files.folders import Folder
from jobs.kube import helper_pods
from jobs.kube.errors import ClusterError
from jobs.kube.exec import CommandFailed
from jobs.models import Attempt, EventCursor, Replica
from jobs.storage import outputs
from jobs.workloads.storage import OUTPUT_DIR
from slipway.slowdown import stretched
from slipway.states import FINAL, ReplicaState, State

log = logging.getLogger(__name__)

_INTERVAL = timedelta(seconds=10)
_HELPER_POD_INTERVAL = timedelta(minutes=1)
_SLOWDOWN = 60  # looks that find no file get up to this many times rarer
_PAUSE_FACTOR = 10  # a folder that is slow to list is listed for at most this small a part of the time
_TURN_SECONDS, _HELPER_POD_TURN_SECONDS = 5, 20
_RETRY = timedelta(seconds=30)
_GIVE_UP, _GIVE_UP_WITHOUT_FILES = timedelta(hours=1), stretched(timedelta(minutes=2))  # after the job's end


def expect(attempt: Attempt) -> None:
    """Call before the launch. Outputs that are not kept vanish with the pod, and their last values with them."""
    if attempt.job.output_volume_id:
        fields = {"cluster_id": attempt.pool.cluster_id, "due_at": timezone.now() + _INTERVAL}
        EventCursor.objects.update_or_create(job_id=attempt.job_id, defaults=fields)


def wake_clusters() -> None:
    for cluster_id in _due().values_list("cluster", flat=True).distinct():
        wakeups.read_event_files(cluster_id)


def read_due(cluster_id: int) -> None:
    due = _due().filter(cluster=cluster_id).select_related("job__team", "cluster").order_by("due_at")
    with try_lock(f"event files {cluster_id}") as held:
        for job_id in list(due.values_list("pk", flat=True)) if held else ():
            if cursor := due.filter(pk=job_id).first():
                _take_turn(cursor)


def _due() -> QuerySet[EventCursor]:
    is_time = Q(due_at__lte=timezone.now(), job__state__in=(State.RUNNING, *FINAL))
    just_ended = Q(job__finished_at__isnull=False) & (Q(looked_at=None) | Q(looked_at__lt=F("job__finished_at")))
    return EventCursor.objects.filter(is_time | just_ended, due_at__isnull=False)


def _take_turn(cursor: EventCursor) -> None:
    job, began = cursor.job, timezone.now()
    try:
        pause = _read_ended(cursor) if job.finished_at else _read_running(cursor)
    except (ClusterError, outputs.Unavailable) as error:
        log.warning("Event files were not read: %s", error, extra={"job": job.pk})
        pause = max(_RETRY, _PAUSE_FACTOR * (timezone.now() - began))
    except Exception:  # one job's fault must not hold up the others
        log.exception("Event files were not read.", extra={"job": job.pk})
        pause = _RETRY
    last_chance = job.finished_at and job.finished_at + (_GIVE_UP if cursor.offsets else _GIVE_UP_WITHOUT_FILES)
    if pause is not None and last_chance and timezone.now() + pause > last_chance:
        pause = None
        if cursor.offsets:
            cursor.note = "The event files could not be read to their end, so their curves may lack the last points."
    # Not before the end, whatever the clock of the process that ended the job.
    cursor.looked_at = max(began, job.finished_at or began)
    cursor.due_at = None if pause is None else timezone.now() + pause
    if pause is None:
        cursor.offsets, cursor.owners = {}, {}
        wakeups.publish([f"job:{job.pk}"])
    cursor.save(update_fields=["looked_at", "due_at", "offsets", "owners", "note"])


def _read_running(cursor: EventCursor) -> timedelta:
    """Returns the pause until the next turn."""
    job, interval = cursor.job, _INTERVAL
    running = Replica.objects.filter(attempt__job=job, attempt__ended_at=None, state=ReplicaState.RUNNING)
    replica = running.select_related("attempt").first()
    if not replica or not cursor.cluster.is_reachable():
        return interval
    pod = helper_pods.existing(connect(cursor.cluster), namespace_name(job.team.slug), replica.pod_name)
    folder, began = Folder(pod, OUTPUT_DIR), time.monotonic()
    try:
        listed = folder.event_files()
    except CommandFailed:
        interval = _HELPER_POD_INTERVAL
        _read_through_helper_pod(cursor)
    else:
        interval = max(interval, _PAUSE_FACTOR * timedelta(seconds=time.monotonic() - began))
        reading.catch_up(cursor, folder, reading.own_files(cursor, listed), _TURN_SECONDS)
    age = timezone.now() - (replica.attempt.running_at or replica.attempt.created_at)
    return interval if cursor.offsets else max(interval, min(age, _SLOWDOWN * interval))


def _read_ended(cursor: EventCursor) -> timedelta | None:
    """None once nothing is left to read."""
    has_run = cursor.job.attempts.exclude(launched_at=None).exists()
    try:
        return _INTERVAL if has_run and not _read_through_helper_pod(cursor) else None
    except outputs.NoOutputs:
        return None


def _read_through_helper_pod(cursor: EventCursor) -> bool:
    """Returns whether all is read."""
    if not cursor.offsets and not _can_spare_a_pod(cursor):
        return True
    with outputs.helper_pod(cursor.job) as pod:
        folder = Folder(pod, outputs.ROOT)
        files = reading.own_files(cursor, folder.event_files())
        return reading.catch_up(cursor, folder, files, _HELPER_POD_TURN_SECONDS)


def _can_spare_a_pod(cursor: EventCursor) -> bool:
    """A mere look for files must neither make a cluster add a node, nor take the last pods of a ResourceQuota."""
    cluster = cursor.cluster
    if not cluster.is_reachable():
        raise outputs.Unavailable(f"{cluster} does not answer.")
    has_node = cluster.pools.filter(nodes__ready=True).exists()
    return has_node and helper_pods.has_room(connect(cluster), namespace_name(cursor.job.team.slug))
