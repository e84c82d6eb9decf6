import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary


class Turns:
    """A semaphore for each user of this process. One that nobody holds or waits for is forgotten."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, user: Hashable) -> asyncio.Semaphore:
        return self._semaphores.setdefault(user, asyncio.Semaphore(self._at_once))
