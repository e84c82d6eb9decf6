"""One Redis subscription per web process, shared by all of its streams."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from django.conf import settings
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from jobs.coordination.wakeups import CHANNELS
from slipway.slowdown import stretched

log = logging.getLogger(__name__)

_PING_SECONDS = stretched(3)


class Listener:
    def __init__(self, channels: Set[str]) -> None:
        self.channels = channels
        self._updated = set(channels)
        self._woken = asyncio.Event()
        self._woken.set()

    def wake(self, channels: Set[str]) -> None:
        self._updated |= channels
        self._woken.set()

    async def wait(self, timeout: float) -> set[str] | None:
        """Returns the channels updated since the last call, or None on timeout. The first call returns them all."""
        try:
            async with asyncio.timeout(timeout):
                await self._woken.wait()
        except TimeoutError:
            return None
        updated, self._updated = self._updated, set()
        self._woken.clear()
        return updated


class Hub:
    """Wakes a listener when one of its channels is published to. It also polls: it wakes them all from time to time.

    A message is lost if Redis is down, or if its sender dies just after the commit. And a job's cost rises with no
    message at all.
    """

    def __init__(
        self,
        redis_url: str,
        *,
        poll_seconds: float = 15,
        retry_seconds: float = 2,
        stagger_seconds: float = 0.05,
        ping_seconds: float = _PING_SECONDS,
    ) -> None:
        self._redis_url = redis_url
        self._poll_seconds = poll_seconds
        self._retry_seconds = retry_seconds  # while Redis is down: between reconnects, and between polls
        self._stagger_seconds = stagger_seconds  # between listeners in a poll, so that it cannot delay real updates
        self._ping_seconds = ping_seconds
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._tasks: list[asyncio.Task[None]] = []
        self._subscribed = False

    @contextmanager
    def listen(self, channels: Set[str]) -> Iterator[Listener]:
        listener = Listener(channels)
        for channel in channels:
            self._listeners[channel].add(listener)
        if channels and not self._tasks:
            self._tasks = [asyncio.create_task(self._stay_subscribed()), asyncio.create_task(self._poll())]
        try:
            yield listener
        finally:
            for channel in channels:
                self._listeners[channel].discard(listener)
                if not self._listeners[channel]:
                    del self._listeners[channel]
            while not self._listeners and self._tasks:
                self._tasks.pop().cancel()

    async def _poll(self) -> None:
        last = time.monotonic()
        while True:
            await asyncio.sleep(self._retry_seconds)
            if not self._subscribed or time.monotonic() - last > self._poll_seconds:
                for listener in self._all_listeners():
                    listener.wake(listener.channels)
                    await asyncio.sleep(self._stagger_seconds)
                last = time.monotonic()

    async def _stay_subscribed(self) -> None:
        while True:
            try:
                await self._subscribe()
            except (RedisError, OSError) as error:
                log.warning("Streams poll while Redis does not answer: %s", error)
            self._subscribed = False
            await asyncio.sleep(self._retry_seconds)

    async def _subscribe(self) -> None:
        redis = Redis.from_url(self._redis_url, socket_connect_timeout=stretched(1), socket_timeout=stretched(5))
        async with redis, redis.pubsub() as subscription:
            await subscription.psubscribe(f"{CHANNELS}*")
            while True:
                message = await self._next_message(subscription)
                if message["type"] == "psubscribe":
                    self._subscribed = True
                    for listener in self._all_listeners():  # they missed whatever was published until now
                        listener.wake(listener.channels)
                elif message["type"] == "pmessage":
                    channel = message["channel"].decode().removeprefix(CHANNELS)
                    for listener in self._listeners.get(channel, ()):
                        listener.wake({channel})

    async def _next_message(self, subscription: PubSub) -> dict[str, Any]:
        """A Redis that is paused keeps the connection open, so only a ping tells it from a quiet one."""
        if message := await subscription.get_message(timeout=self._ping_seconds):
            return dict(message)
        await subscription.ping()
        if message := await subscription.get_message(timeout=self._ping_seconds):
            return dict(message)
        raise RedisError("A ping was not answered.")

    def _all_listeners(self) -> set[Listener]:
        return {listener for listeners in self._listeners.values() for listener in listeners}


_hubs: WeakKeyDictionary[asyncio.AbstractEventLoop, Hub] = WeakKeyDictionary()


def hub() -> Hub:
    return _hubs.setdefault(asyncio.get_running_loop(), Hub(settings.REDIS_URL))
