import asyncio
from contextlib import ExitStack

import pytest
from redis import Redis

from jobs.coordination.wakeups import CHANNELS
from jobs.streaming.hub import Hub
from portal.sandbox import services
from tests.e2e.waiting import wait_for

NEVER = 3600


@pytest.fixture
def redis_url(tmp_path):
    with services.redis(tmp_path) as url:
        yield url


@pytest.fixture
def stopped_redis_url(tmp_path):
    with services.redis(tmp_path) as url:
        pass
    return url


def test_an_update_wakes_its_listener_with_that_channel_alone(redis_url):
    async def run():
        hub = Hub(redis_url, poll_seconds=NEVER, retry_seconds=NEVER, ping_seconds=NEVER)
        with hub.listen({"job:1", "log:1"}) as listener, Redis.from_url(redis_url) as redis:
            for _ in ("at once", "when the hub has subscribed"):
                assert await listener.wait(30) == {"job:1", "log:1"}
            redis.publish(f"{CHANNELS}job:2", "")
            redis.publish(f"{CHANNELS}log:1", "")
            assert await listener.wait(30) == {"log:1"}

    asyncio.run(run())


def test_a_listener_is_woken_even_if_nothing_is_published(redis_url):
    async def run():
        hub = Hub(redis_url, poll_seconds=0, retry_seconds=0.01)
        with hub.listen({"job:1"}) as listener, Redis.from_url(redis_url) as redis:
            await asyncio.to_thread(wait_for, redis.pubsub_numpat)
            assert [await listener.wait(30) for _ in range(5)] == [{"job:1"}] * 5

    asyncio.run(run())


def test_while_redis_is_down_listeners_are_woken_one_at_a_time(stopped_redis_url):
    async def run():
        hub = Hub(stopped_redis_url, poll_seconds=NEVER, retry_seconds=0.01, stagger_seconds=NEVER)
        with ExitStack() as stack:
            listeners = [stack.enter_context(hub.listen({f"job:{number}"})) for number in range(200)]
            for listener in listeners:
                await listener.wait(30)  # returns without yielding to the hub, so no poll is merged into it
            waits = [asyncio.create_task(listener.wait(60)) for listener in listeners]
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            assert [len(wait.result()) for wait in done] == [1]

    asyncio.run(run())
