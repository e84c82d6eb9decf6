import asyncio
import os
import signal
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from redis import ConnectionError as RedisConnectionError
from redis import Redis

from jobs import lifecycle
from jobs.coordination import breaker, wakeups
from jobs.streaming.hub import Hub
from portal.sandbox import services
from tests.e2e.waiting import wait_for
from tests.jobs.api.conftest import Api
from tests.jobs.api.rows import queued


@pytest.fixture
def own_redis(tmp_path):
    with services.redis(tmp_path) as url, Redis.from_url(url) as redis:
        yield url, redis


@contextmanager
def frozen(redis):
    pid = redis.info("server")["process_id"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def writes_paused(redis):
    redis.client_pause(600_000, all=False)
    try:
        yield
    finally:
        redis.client_unpause()


@pytest.mark.parametrize("paused", [frozen, writes_paused])
def test_a_paused_redis_costs_one_time_out_and_is_used_again_afterwards(
    paused, own_redis, member, settings, caplog, django_capture_on_commit_callbacks
):
    (settings.REDIS_URL, redis), api, jobs = own_redis, Api(member), [queued(member) for _ in range(8)]
    with paused(redis), django_capture_on_commit_callbacks(execute=True):
        wakeups.parse_logs()
        assert [api.get("me/").status_code for _ in range(3)] == [200] * 3
        for job in jobs:
            lifecycle.cancel(job, member)
    assert len([record for record in caplog.records if record.name == "jobs.coordination.breaker"]) == 1
    wait_for(lambda: wakeups.call(wakeups.redis().ping))


def test_a_host_name_that_fails_slowly_counts_as_a_time_out_and_a_refusal_does_not(monkeypatch):
    """Redis and the clock are stand-ins."""
    now, is_back = threading.local(), threading.Event()
    clock = SimpleNamespace(monotonic=lambda: getattr(now, "seconds", 0), sleep=time.sleep)
    monkeypatch.setattr(breaker, "time", clock)

    def fail_after(seconds):
        now.seconds = clock.monotonic() + seconds
        raise RedisConnectionError

    guard = breaker.Breaker(lambda: is_back.is_set() or fail_after(10))
    assert [guard.call(lambda: fail_after(0)), guard.call(lambda: "sent")] == [None, "sent"]
    assert [guard.call(lambda: fail_after(10)), guard.call(lambda: "sent")] == [None, None]
    is_back.set()
    wait_for(lambda: guard.call(lambda: "sent"))


def test_streams_poll_while_redis_is_paused(own_redis):
    url, redis = own_redis

    async def run():
        with Hub(url, poll_seconds=3600, retry_seconds=0.01, ping_seconds=0.2).listen({"job:1"}) as listener:
            await asyncio.to_thread(wait_for, redis.pubsub_numpat)
            with frozen(redis):
                assert [await listener.wait(30) for _ in range(5)] == [{"job:1"}] * 5

    asyncio.run(run())
