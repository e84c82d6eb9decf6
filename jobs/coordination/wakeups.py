"""Everything that is sent through Redis. Messages go out after the commit. A lost one only delays work."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TypeVar

from celery import current_app
from django.conf import settings
from django.db import transaction
from django.utils import timezone
from redis import ConnectionError as RedisConnectionError
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from jobs.coordination.breaker import Breaker
from jobs.models import Attempt, Job
from slipway.slowdown import stretched

T = TypeVar("T")

CHANNELS = "slipway:live:"
_take_advance: Callable[[int], bool] | None = None
PASS_WANTED = "slipway:scheduler:wake-ups"


def schedule() -> None:
    """Wake-ups are merged: the list holds one at most, which the scheduler takes before its pass begins."""
    _after_commit(lambda: push(PASS_WANTED, "", keep=1))


def push(key: str, value: str, *, keep: int) -> None:
    """Appends to a list, which keeps only its newest values, and those for a minute."""
    with redis().pipeline() as pipeline:
        pipeline.rpush(key, value)
        pipeline.ltrim(key, -keep, -1)
        pipeline.expire(key, 60)
        pipeline.execute()


def advance(cluster_id: int, delay: float | None = None) -> None:
    """Have a worker take the next step of this cluster's due attempts."""
    if delay or not _take_advance:
        _send_task("advance", cluster_id, delay=delay)
    else:
        transaction.on_commit(partial(_advance_here, _take_advance, cluster_id))


def advance_in_this_process(take: Callable[[int], bool]) -> None:
    """`take` is offered each wake-up for a cluster first. Those that it declines go through Redis."""
    global _take_advance
    _take_advance = take


def reconcile_now(attempt_ids: Iterable[int], cluster_id: int) -> None:
    """Has these attempts reconciled as soon as a worker is free."""
    # One by one: a statement that locked several could deadlock with a pass.
    if sum(Attempt.objects.filter(pk=pk).update(next_check_at=timezone.now()) for pk in set(attempt_ids)):
        advance(cluster_id)


def scale(pool_id: int) -> None:
    _send_task("scale", pool_id)


def sweep(cluster_id: int) -> None:
    _send_task("sweep_cluster", cluster_id)


def sample(cluster_id: int) -> None:
    _send_task("sample", cluster_id)


def preflight(preflight_id: int) -> None:
    _send_task("advance_preflight", preflight_id)


def read_event_files(cluster_id: int) -> None:
    _send_task("read_event_files", cluster_id)


def parse_logs() -> None:
    _send_task("parse_logs")


def notify() -> None:
    _send_task("notify")


def announce(jobs: Iterable[Job]) -> None:
    """Updates the open pages and streams that show these jobs."""
    publish(channel for job in jobs for channel in (f"job:{job.pk}", f"team:{job.team_id}"))


def publish(channels: Iterable[str]) -> None:
    """Tell open streams to read again. The channels are `job:<id>`, `log:<job id>` and `team:<id>`."""
    names = set(channels)

    def send() -> None:
        with redis().pipeline(transaction=False) as pipeline:
            for name in names:
                pipeline.publish(CHANNELS + name, "")
            pipeline.execute()

    if names:
        _after_commit(send)


def redis() -> Redis:
    """A client with short timeouts, since losing a message is better than blocking a request."""
    return _connect(settings.REDIS_URL)


def call(function: Callable[[], T]) -> T | None:
    """Every use of `redis()` goes through this. None if Redis does not answer, and at once if it has timed out."""
    return _breaker(redis()).call(function)


def _advance_here(take: Callable[[int], bool], cluster_id: int) -> None:
    if not take(cluster_id):
        _send_task("advance", cluster_id)


def _send_task(name: str, *args: int, delay: float | None = None) -> None:
    # With Redis down a probe fails at once, where Celery would try for seconds.
    _after_commit(lambda: _probe(redis()) and current_app.send_task(f"jobs.tasks.{name}", args, countdown=delay))


def _after_commit(send: Callable[[], object]) -> None:
    transaction.on_commit(lambda: call(send))


def _probe(client: Redis) -> object:
    return client.set("slipway:probe", 1, ex=1)  # not PING, which is answered while a failover pauses writes


@cache
def _breaker(client: Redis) -> Breaker:
    return Breaker(lambda: _probe(client))


@cache
def _connect(url: str) -> Redis:
    retry = Retry(NoBackoff(), 1, (RedisConnectionError,))  # for a kept connection that has died, but no time-out
    return Redis.from_url(url, socket_timeout=stretched(1), socket_connect_timeout=stretched(1), retry=retry)
