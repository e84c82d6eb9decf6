"""Which attempts are due, and which worker has them. A claim only saves work: to reconcile twice is safe."""

from collections.abc import Mapping
from datetime import timedelta

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from jobs import lifecycle
from jobs.models import Attempt
from jobs.reconciler.context import Seconds
from slipway.slowdown import stretched

BATCH_SIZE = 16
NEVER = timedelta(days=1)
_TIMEOUT = stretched(timedelta(seconds=20))
OVERDUE = -_TIMEOUT.total_seconds()  # as a delay, it keeps an attempt near the front

# Each is one statement: these run around every step of every attempt, and the ORM would take five round trips.
_DUE = """FROM jobs_attempt
    WHERE pool_id IN (SELECT id FROM jobs_pool WHERE cluster_id = %(cluster)s) AND ended_at IS NULL
    AND (busy_until IS NULL AND next_check_at <= %(now)s OR busy_until < %(now)s)"""
# Null for one that goes alone, as while it has code to send, which takes seconds.
_STEP = """CASE WHEN state <> 'starting' THEN NULL WHEN launched_at IS NULL THEN 'launch'
    WHEN code_sent_at IS NOT NULL OR NOT (SELECT spec ? 'code' FROM jobs_job WHERE id = job_id) THEN 'check' END"""
_CLAIM = f"""
    WITH oldest AS (
        SELECT id, {_STEP} AS step {_DUE}
        ORDER BY next_check_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    ), batch AS (
        SELECT id {_DUE} AND {_STEP} = (SELECT step FROM oldest)
        ORDER BY next_check_at LIMIT {BATCH_SIZE} FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE jobs_attempt SET busy_until = %(until)s, next_check_at = %(never)s
    WHERE id = ANY(ARRAY(SELECT id FROM batch UNION ALL SELECT id FROM oldest WHERE step IS NULL)) RETURNING id"""
# A wake-up during the claim has set an earlier time, which stands.
_RELEASE = f"""
    UPDATE jobs_attempt SET busy_until = NULL, next_check_at = LEAST(next_check_at, next.at)
    FROM unnest(%(ids)s::bigint[], %(times)s::timestamptz[]) AS next(id, at)
    WHERE jobs_attempt.id = next.id AND {lifecycle.UNDER_JOB_LOCKS}"""


def clusters_with_due_attempts() -> list[int]:
    now = timezone.now()
    due = Attempt.objects.filter(Q(busy_until=None, next_check_at__lte=now) | Q(busy_until__lt=now), ended_at=None)
    return list(due.order_by().values_list("pool__cluster", flat=True).distinct())


def claim(cluster_id: int) -> list[int]:
    """The attempt that has been due longest. If it is starting, a batch of others at the same step comes with it."""
    now = timezone.now()
    with connection.cursor() as cursor:
        cursor.execute(_CLAIM, {"cluster": cluster_id, "now": now, "until": now + _TIMEOUT, "never": now + NEVER})
        return [pk for (pk,) in cursor.fetchall()]


def release(delays: Mapping[int, Seconds]) -> None:
    now = timezone.now()
    times = [now + timedelta(seconds=delay) for delay in delays.values()]
    with connection.cursor() as cursor:
        cursor.execute(_RELEASE, {"ids": list(delays), "times": times})
