import asyncio
from contextlib import ExitStack

import pytest

from jobs.live import hub

pytestmark = pytest.mark.usefixtures("django_db_setup")  # which starts Redis


@pytest.fixture
def quick_rounds(monkeypatch):
    monkeypatch.setattr(hub, "_RETRY_SECONDS", 0.01)
    monkeypatch.setattr(hub, "_ROUND_SECONDS", 0.01)


async def woken_by_a_round(count):
    """Of so many quiet listeners, those that are awake when the first of them wakes."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(hub.hub().listen({f"job:{number}"})) for number in range(count)]
        while not hub.hub()._subscribed:
            await asyncio.sleep(0)
        for listener in listeners:
            await listener.wait(1)
        waits = [asyncio.create_task(listener.wait(30)) for listener in listeners]
        done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        return [wait.result() for wait in done]


def test_a_listener_whose_news_was_lost_is_woken_all_the_same(quick_rounds):
    assert asyncio.run(woken_by_a_round(1)) == [{"job:0"}]


def test_quiet_listeners_are_woken_one_at_a_time(quick_rounds):
    assert len(asyncio.run(woken_by_a_round(200))) == 1
