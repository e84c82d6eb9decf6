"""One Redis subscription per web process, shared by all of its streams."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from weakref import WeakKeyDictionary

from django.conf import settings
from redis import RedisError
from redis.asyncio import Redis

from jobs.wakeups import CHANNELS

log = logging.getLogger(__name__)


class Listener:
    def __init__(self, channels: Set[str]) -> None:
        self.channels = channels
        self._news = set(channels)
        self._woken = asyncio.Event()
        self._woken.set()

    def wake(self, channels: Set[str]) -> None:
        self._news |= channels
        self._woken.set()

    async def wait(self, timeout: float) -> set[str]:
        """The channels with news: all of them at first, and none if the time runs out."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), timeout)
        news, self._news = self._news, set()
        self._woken.clear()
        return news


class Hub:
    def __init__(self) -> None:
        self._listeners: defaultdict[str, set[Listener]] = defaultdict(set)
        self._relay: asyncio.Task[None] | None = None

    @contextmanager
    def listen(self, channels: Set[str]) -> Iterator[Listener]:
        listener = Listener(channels)
        for channel in channels:
            self._listeners[channel].add(listener)
        if channels and not self._relay:
            self._relay = asyncio.create_task(self._stay_subscribed())
        try:
            yield listener
        finally:
            for channel in channels:
                self._listeners[channel].discard(listener)
                if not self._listeners[channel]:
                    del self._listeners[channel]
            if not self._listeners and self._relay:
                self._relay.cancel()
                self._relay = None

    async def _stay_subscribed(self) -> None:
        while True:
            try:
                await self._subscribe()
            except (RedisError, OSError) as error:
                log.warning("Streams poll while Redis does not answer: %s", error)
            self._wake_all()
            await asyncio.sleep(2)

    async def _subscribe(self) -> None:
        redis = Redis.from_url(settings.REDIS_URL, socket_connect_timeout=1, socket_timeout=5, health_check_interval=10)
        async with redis, redis.pubsub() as subscription:
            await subscription.psubscribe(f"{CHANNELS}*")
            while True:
                message = await subscription.get_message(timeout=10)
                if message and message["type"] == "psubscribe":
                    self._wake_all()  # for whatever was published before, or between connections
                elif message and message["type"] == "pmessage":
                    channel = message["channel"].decode().removeprefix(CHANNELS)
                    for listener in self._listeners.get(channel, ()):
                        listener.wake({channel})

    def _wake_all(self) -> None:
        for channel, listeners in self._listeners.items():
            for listener in listeners:
                listener.wake({channel})


_hubs: WeakKeyDictionary[asyncio.AbstractEventLoop, Hub] = WeakKeyDictionary()


def hub() -> Hub:
    return _hubs.setdefault(asyncio.get_running_loop(), Hub())
