"""Estimates when waiting jobs will start.

A job with a hold gets a promised start. For the others, the queue is simulated in order, counting only GPUs and
assuming that every job runs for its whole max_runtime.
"""

import bisect
from collections.abc import Iterable
from functools import cache

from jobs.scheduling.planner import reservations
from jobs.scheduling.planner.cycle_state import ActiveHold, CycleState
from jobs.scheduling.planner.decisions import Reason, Wait
from jobs.scheduling.planner.lines import EXACT_PLACES, order_by_estimates
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import NEVER, Job
from jobs.scheduling.planner.occupancy import ALREADY
from jobs.scheduling.planner.pool_state import PoolState
from jobs.scheduling.planner.quota_limits import Limit
from slipway.states import HoldKind


class Supply:
    """The times at which the GPUs of a pool, or the units of a limit, become free."""

    def __init__(self, free: int, releases: Iterable[tuple[float, int]]) -> None:
        self._parts = sorted([(ALREADY, free), *releases])

    def time_for(self, amount: int) -> float:
        for time, part in self._parts:
            amount -= part
            if amount <= 0:
                return time
        return NEVER

    def take(self, amount: int, until: float) -> None:
        left = amount
        while left > 0 and self._parts:
            time, part = self._parts.pop(0)
            if part > left:
                self._parts.insert(0, (time, part - left))
            left -= part
        bisect.insort(self._parts, (until, amount))


class QueueSimulation:
    def __init__(self, cycle: CycleState) -> None:
        self._cycle = cycle
        self._supply = cache(self._new_supply)
        self._first_fit = cache(self._earliest_fit)
        self.lenders: dict[PoolState, ActiveHold] = {}  # open reservations, which delay only later starts

    def start_of(self, job: Job) -> float:
        cycle = self._cycle
        candidates = [candidate for candidate in cycle.candidates(job) if not cycle.pool_blocker(job, candidate)]
        start, candidate = min(
            ((self._time(job, candidate), candidate) for candidate in candidates), key=lambda pair: pair[0]
        )
        if start == NEVER:
            return start  # until then, later jobs may use whatever it waits for
        if (lender := self.lenders.get(candidate.pool_state)) and lender.start_by <= start:
            del self.lenders[candidate.pool_state]
            self.admit(lender.job, lender.candidate, lender.start_by)
            return self.start_of(job)
        self.admit(job, candidate, start)
        return start

    def admit(self, job: Job, candidate: Candidate, start: float) -> None:
        needs = self._needs(job, candidate)
        if any(supply.time_for(amount) == NEVER for supply, amount in needs[1:]):
            needs = needs[1:]  # a job that waits for quota takes none of the pool's GPUs from other teams
        for supply, amount in needs:
            supply.take(amount, max(start, self._cycle.now) + job.max_runtime + self._cycle.stop_time)

    def _time(self, job: Job, candidate: Candidate) -> float:
        start = max(job.not_before, *(supply.time_for(amount) for supply, amount in self._needs(job, candidate)))
        return start if start == NEVER else max(start, self._first_fit(candidate))

    def _needs(self, job: Job, candidate: Candidate) -> list[tuple[Supply, int]]:
        limits = [(self._supply(limit), amount.gpus) for limit, amount in self._cycle.charges(job, candidate)]
        return [(self._supply(candidate.pool_state), candidate.gang.gpus), *limits]

    def _new_supply(self, of: PoolState | Limit) -> Supply:
        if isinstance(of, PoolState):
            return Supply(of.free_gpus()[0], ((usage.until, usage.real_gpus) for usage in of.usages))
        return Supply(of.free.gpus, ((usage.until, size.gpus) for usage, size in of.uses.items()))

    def _earliest_fit(self, candidate: Candidate) -> float:
        """Counts alone would miss that the free GPUs may be spread over too many nodes."""
        found = reservations.earliest_fit(candidate)
        return found[0] if found else NEVER


def estimate(cycle: CycleState, waits: list[Wait]) -> None:
    """Fills in the estimates of `waits`, and orders them. Call it last: it removes all holds from `cycle`."""
    simulation, holds = QueueSimulation(cycle), dict(cycle.holds)
    for hold in holds.values():
        cycle.remove_hold(hold)
        if cycle.is_open(hold):
            simulation.lenders[hold.candidate.pool_state] = hold
        elif hold.kind != HoldKind.RESIZE or not hold.job.wanted_workers:
            simulation.admit(hold.job, hold.candidate, hold.start_by)
    for wait in sorted(waits, key=lambda wait: max(wait.job.not_before, cycle.now)):  # a back-off delays no other job
        if active := holds.get(wait.job.id):
            if active.start_by < (active.expires_at if active.kind == HoldKind.RECOVERY else NEVER):
                wait.estimated_start, wait.promised = active.start_by, True
        elif wait.place < EXACT_PLACES and _can_start_without_admin(cycle, wait):
            start = simulation.start_of(wait.job)
            if cycle.now < start < NEVER:
                wait.estimated_start = start
    order_by_estimates(waits, {pk for pk, hold in holds.items() if not cycle.is_open(hold)})


def _can_start_without_admin(cycle: CycleState, wait: Wait) -> bool:
    if wait.code in (Reason.TEAM_PAUSED, Reason.BUDGET):
        return False
    return any(not cycle.pool_blocker(wait.job, candidate) for candidate in cycle.candidates(wait.job))
