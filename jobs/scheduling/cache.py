"""The planner's inputs, kept between passes. PostgreSQL stays the truth: `refresh` makes them equal to a fresh read.

Pools and clusters are few and are read each time. Of jobs, nodes and teams, only those are read that have changed, or
of which something has run out, such as a raised quota.

Watchers and workers commit between the queries. That is safe, because only a pass adds usage: an attempt that is
released in the meantime is only counted for one more pass.
"""

from collections.abc import Collection
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from django.conf import settings

from jobs import models
from jobs.scheduling import changes, job_rows, pools_and_teams
from jobs.scheduling.changes import Changes, Kind
from jobs.scheduling.job_rows import StoredReason
from jobs.scheduling.planner.memo import Memo
from jobs.scheduling.planner.model import Attempt, Cluster, Hold, Job, Node, Pool, Snapshot, Team
from quotas import billing, budgets
from quotas import models as quota_models

# The sum over a week of the ledger grows with each second, and only orders the teams. So it alone may be this old.
RECENT_USE_AGE = timedelta(seconds=30)

_job_values = attrgetter(*(field.name for field in fields(Job)))
_cluster_values = attrgetter(*(field.name for field in fields(Cluster)))
_POOL_SETTINGS = [field.name for field in fields(Pool) if field.name not in ("cluster", "nodes")]
_pool_values = attrgetter(*_POOL_SETTINGS)


class Cache:
    """Jobs, attempts and nodes are replaced when they change. Teams and pools change in place, and get a new memo."""

    def __init__(self) -> None:
        self.revision = 0  # rises whenever a refresh finds a change
        self._mark = ""
        self._clear()

    def _clear(self) -> None:
        self.memo = Memo()
        self.pool_rows: dict[int, models.Pool] = {}
        self.reasons: dict[str, StoredReason] = {}  # of the queued jobs
        self.awaiting_dependencies: set[str] = set()
        self.teams: dict[int, Team] = {}
        self._pools: dict[int, Pool] = {}
        self._nodes: dict[int, dict[int, Node]] = {}  # by pool, and by the row's id
        self._jobs: dict[str, Job] = {}
        self._attempts: dict[str, Attempt] = {}  # by job
        self._holds: dict[str, tuple[int, Hold]] = {}  # by job, with the row's id
        self._budgeted: dict[int, quota_models.Team] = {}
        self._valid_until: dict[tuple[str, str], datetime] = {}  # by kind and key
        self.read_at = datetime.min.replace(tzinfo=UTC)
        self._summed_at: datetime | None = None

    def refresh(self, now: datetime) -> None:
        """Call it under the scheduler's lock. If it fails, or its transaction does, the next one reads everything."""
        changed, mark = changes.take(self._mark)
        self._mark = ""
        self._read(changed, now)
        self._mark = mark

    def snapshot(self, draft: Job | None = None) -> Snapshot:
        """As of the last refresh. `draft` is a job that has not been submitted."""
        now, jobs = self.read_at, {**self._jobs, draft.id: draft} if draft else self._jobs
        waiting = {job.team for job in jobs.values() if job.queued or job.wanted_workers or job.avoided_nodes}
        self._add_budgets(waiting | {jobs[pk].team for pk in self._holds}, now)
        if len(waiting) > 1:
            self._add_recent_use(now)
        return Snapshot(
            now.timestamp(),
            list(self._pools.values()),
            jobs,
            sorted(self._attempts.values(), key=attrgetter("id")),
            [hold for _, hold in sorted(self._holds.values())],
            settings.SLIPWAY_STOP_GRACE.total_seconds(),
            settings.SLIPWAY_PREEMPT_BEFORE_GROWING,
        )

    @classmethod
    def fresh(cls, now: datetime) -> "Cache":
        """Reads everything, and neither writes nor needs the lock."""
        cache = cls()
        cache._read({Kind.ALL: {""}}, now)
        return cache

    def _read(self, changed: Changes, now: datetime) -> None:
        rows = pools_and_teams.pool_rows()
        pools = pools_and_teams.pools(rows.values(), now)
        levels = [{pk: pool.levels for pk, pool in each.items()} for each in (pools, self._pools)]
        whole = Kind.ALL in changed or levels[0] != levels[1] or now < self.read_at
        if whole:
            self._clear()
        self.pool_rows, self.read_at = rows, now
        self._update_pools(pools)
        for kind, key in [each for each, end in self._valid_until.items() if end <= now]:
            changed.setdefault(kind, set()).add(key)
        for kind, read in ((Kind.TEAM, self._read_teams), (Kind.JOB, self._read_jobs), (Kind.NODE, self._read_nodes)):
            for key in changed.get(kind, ()):
                self._valid_until.pop((kind, key), None)
            if whole or kind in changed:
                read(None if whole else changed[kind], now)
                self.revision += 1

    def _update_pools(self, pools: dict[int, Pool]) -> None:
        for pk, new in pools.items():
            old = self._pools.get(pk, new)
            if _pool_values(old) != _pool_values(new) or _cluster_values(old.cluster) != _cluster_values(new.cluster):
                for name in (*_POOL_SETTINGS, "cluster"):
                    setattr(old, name, getattr(new, name))
                self.memo = Memo()
                self.revision += 1
        self._pools = {pk: self._pools.get(pk, new) for pk, new in pools.items()}

    def _read_teams(self, keys: Collection[str] | None, now: datetime) -> None:
        ids = None if keys is None else list(map(int, keys))
        found = pools_and_teams.read_teams(ids, now)
        for pk in ids or ():
            self._budgeted.pop(pk, None)
            if pk not in found:
                self.teams.pop(pk, None)
        for pk, (team, row, has_budget, valid_until) in found.items():
            kept = self.teams.setdefault(pk, team)
            for field in fields(Team):
                setattr(kept, field.name, getattr(team, field.name))
            if has_budget:
                self._budgeted[pk] = row
            if valid_until:
                self._valid_until[Kind.TEAM, str(pk)] = valid_until
        self.memo, self._summed_at = Memo(), None

    def _read_jobs(self, ids: Collection[str] | None, now: datetime) -> None:
        rows = job_rows.read(ids, now)
        if new_teams := {str(row.team_id) for row in rows if row.team_id not in self.teams}:
            self._read_teams(new_teams, now)
        old = {pk: self._jobs.pop(pk, None) for pk in ids or ()}
        for pk in old:
            for kept in (self._attempts, self._holds, self.reasons):
                kept.pop(pk, None)
        self.awaiting_dependencies.difference_update(old)
        for row in rows:
            if row.awaits_dependencies:
                self.awaiting_dependencies.add(row.id)
                continue
            job = job_rows.job(row, self.teams[row.team_id])
            if (same := old.get(job.id)) and _job_values(same) == _job_values(job):
                job = same  # what the memo has worked out for it still holds
            self._jobs[job.id] = job
            if job.queued:
                self.reasons[job.id] = job_rows.reason(row)
            if row.pool_id in self._pools:  # without the lock, a read can meet an attempt in a newer pool
                self._attempts[job.id] = job_rows.attempt(row, job, self._pools)
            if row.hold_id:
                self._holds[job.id] = row.hold_id, job_rows.hold(row)
            if row.faults or row.idle_until:
                self._valid_until[Kind.JOB, job.id] = job_rows.valid_until(row)

    def _read_nodes(self, keys: Collection[str] | None, now: datetime) -> None:
        ids = None if keys is None else set(map(int, keys))
        found = pools_and_teams.read_nodes(self._pools, ids)
        for pk, pool in self._pools.items():
            nodes = self._nodes.get(pk, {})
            if pk in found or not nodes.keys().isdisjoint(ids or ()):
                nodes = {each: node for each, node in nodes.items() if each not in (ids or ())} | found.get(pk, {})
                self._nodes[pk], pool.nodes = nodes, [nodes[each] for each in sorted(nodes)]

    def _add_budgets(self, teams: set[Team], now: datetime) -> None:
        """They are summed anew for each pass, so that no attempt starts after one is spent."""
        for pk in self._budgeted:
            self.teams[pk].spent_budgets = {}
        rows = [self._budgeted[team.id] for team in teams if team.id in self._budgeted]
        for (pk, gpu_type), message in budgets.exhausted(now, rows).items():
            self.teams[pk].spent_budgets[gpu_type] = message

    def _add_recent_use(self, now: datetime) -> None:
        if self._summed_at and now - self._summed_at < RECENT_USE_AGE:
            return
        self._summed_at, hours = now, billing.recent_use(now)
        for pk, team in self.teams.items():
            team.quotas = {name: one._replace(recent_use=hours.get((pk, name), 0)) for name, one in team.quotas.items()}
