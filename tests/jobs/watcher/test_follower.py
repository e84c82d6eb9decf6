"""Scripted streams stand in for the kubelet. tests/e2e has real ones."""

from contextlib import asynccontextmanager

import pytest

from jobs.clusters.logs import FULL_BATCH
from jobs.logs import reading
from jobs.logs.cursor import GAP
from jobs.watcher import follower
from tests.e2e.waiting import wait_for


@pytest.mark.django_db(transaction=True)
def test_a_flood_whose_end_was_rotated_away_says_that_lines_are_missing(admitted, monkeypatch, settings):
    line = b"2026-01-01T00:00:00Z " + b"x" * 1000 + b"\n"
    streams = iter([[line * (FULL_BATCH // 1000)], []])

    @asynccontextmanager
    async def open_log(*_, **__):
        async def batches():
            for batch in next(streams):
                yield batch

        yield batches()

    monkeypatch.setattr(follower, "open_log", open_log)
    monkeypatch.setattr(follower, "_FLOOD_SECONDS", 0)
    settings.SLIPWAY_LOG_LIMIT = 2 * FULL_BATCH - 2**16
    replicas = admitted(roles={"worker": {}}).replicas
    replicas.update(log_open=True, exit_code=0)
    with follower.Follower(None) as following:
        following.follow([replicas.get().pk])
        wait_for(lambda: not replicas.get().log_open, 10)
    assert reading.read(replicas.all()).text(named=False).endswith(f"x\n{GAP}")
