"""Over seeded histories, a plan with the memo and the shortcuts equals one that works out everything for each job."""

import os
from dataclasses import replace
from unittest import mock

import pytest

from jobs.scheduling.planner import placement, shortcuts
from jobs.scheduling.planner.memo import Memo
from jobs.scheduling.planner.model import Refusal
from jobs.scheduling.planner.planning import plan
from jobs.scheduling.planner.victim_search import VictimSearch
from tests.jobs.scheduling.planner.test_histories import CheckedWorld
from tests.jobs.scheduling.planner.world import World
from tests.jobs.scheduling.values import decisions, plain

SEEDS = range(int(os.environ.get("SLIPWAY_HISTORIES", "6")))


def every_node(search):
    return {*search.candidate.pool_state.nodes.values(), *search.candidate.pool_state.planned_nodes}


class ComparingWorld(CheckedWorld):
    """It changes its objects in place, so it stands in for the cache too, and replaces those that have changed."""

    apply = World.apply

    def __init__(self, seed):
        super().__init__(seed, guarantees=seed % 2 == 0)
        self.memo, self.settings, self.copies, self.kept_pools = None, None, {}, {}

    def submit_any(self):
        before = set(self.jobs)
        super().submit_any()
        for job in [job for pk, job in self.jobs.items() if pk not in before]:
            for _ in range(self.random.choice([0, 0, 1, 3])):
                alike = {"limit": job.max_runtime, "priority": job.priority, "owner": job.owner, "sweep": job.sweep}
                self.submit(job.team, work=self.records[job.id].work, **alike, **job.demand._asdict())

    def disturb(self):
        job, pool = self.random.choice(list(self.jobs.values())), self.random.choice(self.pools)
        kind = self.random.choice(["refuse", "keep", "shrink", *["other"] * 5])
        if kind == "refuse":
            job.team.refusals = {(pool.id, job.id): Refusal("No.", self.random.random() < 0.5)}
        elif kind == "keep" and self.state(job) == "running":
            self.stop(job)
            self.attempts[job.id].kept_until = self.now + 15
        elif kind == "shrink" and pool.nodes:
            node = self.random.choice(pool.nodes)
            node.size = node.size._replace(cpu=self.random.choice([20_000, 32_000]))
        else:
            super().disturb()

    def schedule(self):
        with (
            mock.patch.object(shortcuts, "class_if_typical", lambda *_: None),
            mock.patch.object(VictimSearch, "_useful_nodes", every_node),
        ):
            self.plan = plan(self.snapshot())
        kept = self.kept_snapshot()
        assert decisions(plan(kept, self.memo)) == decisions(self.plan)
        self.apply(self.plan)
        return self.plan

    def kept_snapshot(self):
        snapshot = self.snapshot()
        settings = plain([self.teams, [replace(pool, nodes=[]) for pool in self.pools]])
        if settings != self.settings:
            self.memo, self.settings, self.copies = Memo(), settings, {}
            self.kept_pools = {pool.id: replace(pool, nodes=[]) for pool in self.pools}
        for pool in self.pools:
            if (nodes := [self.copy(node) for node in pool.nodes]) != self.kept_pools[pool.id].nodes:
                self.kept_pools[pool.id].nodes = nodes
        jobs = {pk: self.copy(job) for pk, job in snapshot.jobs.items()}
        attempts = [
            self.copy(one, job=jobs[one.job.id], pool=self.kept_pools[one.pool.id]) for one in snapshot.attempts
        ]
        return replace(snapshot, pools=list(self.kept_pools.values()), jobs=jobs, attempts=attempts)

    def copy(self, original, **links):
        value = (plain(original), links)
        if original not in self.copies or self.copies[original][0] != value:
            self.copies[original] = value, replace(original, **links)
        return self.copies[original][1]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_memo_and_the_shortcuts_change_no_decision_and_no_reason(seed, monkeypatch):
    monkeypatch.setattr("jobs.scheduling.planner.lines.EXACT_PLACES", 4)  # so that short queues have a far end
    ComparingWorld(seed).play(80, disturbed=True)


@pytest.mark.parametrize("limit", [4, 400], ids=["at its limit", "in a full pool"])
def test_the_searches_do_not_grow_with_a_queue_of_equal_jobs(world, limit):
    def searches():
        with mock.patch.object(placement, "options", wraps=placement.options) as asked:
            world.schedule()
        return asked.call_count

    world.pool(nodes=2)
    team = world.team(guarantee=0, limit=limit)
    for _ in range(10):
        world.submit(team)
    world.schedule()
    few = searches()
    for _ in range(200):
        world.submit(team)
    assert 0 < searches() == few
