"""What one pass has worked out that the next can use: what each attempt takes, and which pools each job fits.

A memo changes no decision. It may be passed on as long as a job, an attempt or a pool's list of nodes is replaced by a
new object when it changes, and time does not go back. When a team's settings or a pool's change, it must be dropped.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from jobs.scheduling.planner import eligibility, fair_use
from jobs.scheduling.planner.demand import Demand, SizedGang, gang_of
from jobs.scheduling.planner.model import Job, Pool, Snapshot, Team
from jobs.scheduling.planner.occupancy import AttemptUsage
from jobs.scheduling.planner.pool_state import PoolState
from jobs.scheduling.planner.quota_limits import NO_QUOTA, Charge, Limits


class Candidate(NamedTuple):
    """A pool that could run a job, with the job's gang sized for that pool's nodes."""

    pool: Pool
    pool_state: PoolState
    gang: SizedGang
    charged_gpus: int
    rank: tuple[int, Decimal, Decimal]  # the job's preference, its cost and the pool's price; lower is better

    @property
    def takes_spare_room(self) -> bool:
        """Whether the gang has no GPUs, on nodes that have."""
        return not self.gang.gpus and self.pool.shape.gpus > 0


@dataclass(eq=False, slots=True)
class JobClass:
    """Jobs that differ only in their age and their history, such as those of a sweep."""

    candidates: list[Candidate]  # best first
    by_gpu_type: list[Candidate]  # one for each GPU type that they could use
    accepting: list[Candidate]  # those whose cluster accepts jobs
    pools_key: int  # the same for classes that have the same `accepting`
    guaranteed_up_to: list[tuple[tuple[Team, str | None], int]]  # the active GPUs that leave a job within its guarantee
    first_charges: list[Charge]  # in the first of `accepting`


class Memo:
    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.limits = Limits()
        self.pool_states: dict[int, PoolState] = {}
        self.usages: dict[str, AttemptUsage] = {}  # by job id
        self._forget_classes()

    def _forget_classes(self) -> None:
        self.classes: dict[Job, JobClass] = {}
        self._alike: dict[tuple[object, ...], JobClass] = {}
        self._pools_keys: dict[tuple[object, ...], int] = {}
        self._fitting: dict[Demand, list[Candidate]] = {}

    def rewind(self, snapshot: Snapshot) -> None:
        """Takes back what the last pass decided and held, and the usage of attempts that have changed since."""
        if len(self.classes) + self.limits.size > 4 * len(snapshot.jobs) + 1000:
            self._clear()  # most of it is about jobs that have ended
        for pool in snapshot.pools:
            if pool.id not in self.pool_states:
                self.pool_states[pool.id] = PoolState(pool)
            pool_state = self.pool_states[pool.id]
            layout = pool_state.layout
            pool_state.rewind(snapshot.now)
            if pool_state.layout != layout:
                self._forget_classes()
        self.limits.rewind()
        now, attempts = snapshot.now, set(snapshot.attempts)
        for usage in [each for each in self.usages.values() if each.valid_until <= now or each.attempt not in attempts]:
            del self.usages[usage.job.id]
            for capacity in usage.capacities:
                capacity.release(usage)
            if not usage.stopping:
                self.limits.active_gpus[usage.job.team, usage.gpu_type] -= usage.gpus

    def classify(self, job: Job) -> JobClass:
        key = (job.team, job.owner, job.demand, job.priority, job.max_runtime, job.sweep, job.was_idle)
        found = self.classes[job] = self._alike.get(key) or self._alike.setdefault(key, self._new_class(job))
        return found

    def _new_class(self, job: Job) -> JobClass:
        team, demand = job.team, job.demand
        candidates = [
            one for one in self._pools_that_fit(demand) if eligibility.permits(team, demand, one.gang.gpus, one.pool)
        ]
        accepting = [one for one in candidates if one.pool.cluster.accepts_jobs]
        charges = {(one.pool.gpu_type, one.charged_gpus) for one in accepting if one.charged_gpus}
        return JobClass(
            candidates,
            list({one.pool.gpu_type: one for one in candidates if one.gang.gpus}.values()),
            accepting,
            self._pools_keys.setdefault((demand, *(one.pool for one in accepting)), len(self._pools_keys)),
            [((team, name), team.quotas.get(name or "", NO_QUOTA).guarantee - gpus) for name, gpus in charges],
            self.limits.charges(job, accepting[0].pool.gpu_type, accepting[0].charged_gpus) if accepting else [],
        )

    def _pools_that_fit(self, demand: Demand) -> list[Candidate]:
        if demand not in self._fitting:
            candidates = [
                _candidate(demand, pool_state)
                for pool_state in self.pool_states.values()
                if not eligibility.excluded_by_spec(demand, pool_state.pool)
                and not eligibility.too_small(demand, pool_state.pool)
            ]
            self._fitting[demand] = sorted(candidates, key=lambda candidate: candidate.rank)
        return self._fitting[demand]


def _candidate(demand: Demand, pool_state: PoolState) -> Candidate:
    pool = pool_state.pool
    gang = gang_of(demand.roles, pool.shape, demand.within)
    charged = sum(fair_use.charged_gpus(gang, pool))
    if not demand.gpus:
        preference = int(pool.shape.gpus > 0)
    else:
        preference = demand.gpu_types.index(pool.gpu_type) if demand.gpu_types else 0
    return Candidate(pool, pool_state, gang, charged, (preference, pool.price * charged, pool.price))
