"""Tracks how much of a fixed capacity is free over time. Nodes and quota limits are both such capacities."""

from collections.abc import Collection
from dataclasses import dataclass, field
from operator import attrgetter

from jobs.scheduling.planner.demand import ZERO, Size
from jobs.scheduling.planner.model import NEVER, Attempt, Job, Pool
from slipway.states import Yield

ALREADY = -NEVER  # earlier than any time
_MOST_CACHED_SIZES = 32


@dataclass(eq=False, slots=True)
class AttemptUsage:
    """What one attempt uses, and until when."""

    job: Job
    pool: Pool
    gpu_type: str | None
    gpus: int  # those that count against its team's quota
    real_gpus: int  # those that its replicas have
    until: float  # the latest time by which its pods will have ended
    attempt: Attempt | None = None  # None if it was admitted in this pass
    stopping: bool = False
    yields: Yield | None = None
    valid_until: float = ALREADY  # a later pass than that has to work it out anew
    capacities: list["Capacity"] = field(default_factory=list)


class Capacity:
    """An attempt uses part of it from now until its `until`. A hold takes part of it from its start, with no end.

    An open hold is one whose start is unknown or far off. It does not apply to a job that will yield to its owner.
    """

    __slots__ = ("free", "free_at_cache", "holds", "open_holds", "time_for_cache", "total", "uses")

    def __init__(self, total: Size) -> None:
        self.total = total
        self.free = total
        self.uses: dict[AttemptUsage, Size] = {}
        self.holds: dict[str, tuple[float, Size]] = {}  # job id -> (start, amount)
        self.open_holds: tuple[str, ...] = ()  # job ids
        self.free_at_cache: dict[float, Size] = {}  # for the times at which holds start
        self.time_for_cache: dict[Size, float | None] = {}

    def clear_caches(self) -> None:
        self.free_at_cache.clear()
        self.time_for_cache.clear()

    def use(self, usage: AttemptUsage, size: Size) -> None:
        if usage in self.uses:
            self.uses[usage] = self.uses[usage].plus(size)
        else:
            self.uses[usage] = size
            usage.capacities.append(self)
        self.free = self.free.minus(size)
        self.clear_caches()

    def release(self, usage: AttemptUsage) -> None:
        self.free = self.free.plus(self.uses.pop(usage))
        self.clear_caches()

    def clear_holds(self) -> None:
        self.holds.clear()
        self.open_holds = ()
        self.clear_caches()

    def add_hold(self, job_id: str, since: float, size: Size, *, is_open: bool = False) -> None:
        self.holds[job_id] = (since, size)
        if is_open:
            self.open_holds += (job_id,)
        self.clear_caches()

    def remove_hold(self, job_id: str) -> None:
        del self.holds[job_id]
        if self.open_holds:
            self.open_holds = tuple(other for other in self.open_holds if other != job_id)
        self.clear_caches()

    def free_until(self, end: float, yielding: bool = False) -> Size:
        """How much a job can use from now until `end` without delaying any hold."""
        if yielding and self.open_holds:
            return self._free_beside_firm_holds(end)
        free = self.free
        for since, _ in self.holds.values():
            if since < end:
                if since not in self.free_at_cache:
                    self.free_at_cache[since] = self.free_at(since)
                free = free.least(self.free_at_cache[since])
        return free

    def _free_beside_firm_holds(self, end: float) -> Size:
        free, held = self.free, ZERO
        for since, size in sorted(hold for job_id, hold in self.holds.items() if job_id not in self.open_holds):
            if since < end:
                held = held.plus(size)
                free = free.least(self.unused_at(since).minus(held))
        return free

    def free_from(self, start: float, without: Collection[AttemptUsage] = ()) -> Size:
        """How much a job can use from `start` on, if the attempts in `without` were stopped."""
        free = self.free_at(start, without)
        for since, _ in self.holds.values():
            if since > start:
                free = free.least(self.free_at(since, without))
        return free

    def unused_at(self, time: float, without: Collection[AttemptUsage] = ()) -> Size:
        """How much no attempt uses at `time`. Unlike `free_at`, this ignores holds."""
        free = self.free
        for usage, size in self.uses.items():
            if usage.until <= time or usage in without:
                free = free.plus(size)
        return free

    def free_at(self, time: float, without: Collection[AttemptUsage] = ()) -> Size:
        free = self.unused_at(time, without)
        for since, size in self.holds.values():
            if since <= time:
                free = free.minus(size)
        return free

    def time_for(self, need: Size, without: Collection[AttemptUsage] = ()) -> float | None:
        """When `need` will be free in addition to all holds, if the attempts in `without` were stopped.

        NEVER if that depends on an attempt without a time limit. None if it will not be free even when all have ended.
        """
        free, uses = self.free.minus(self.held) if self.holds else self.free, self.uses
        if without:
            uses = {usage: size for usage, size in uses.items() if usage not in without}
            for usage in self.uses.keys() - uses.keys():
                free = free.plus(self.uses[usage])
        if free.covers(need):
            return ALREADY
        gpus, cpu, memory = free  # plain integers, because this loop dominates the search of a large pool
        for usage in sorted(uses, key=attrgetter("until")):
            size = uses[usage]
            gpus, cpu, memory = gpus + size.gpus, cpu + size.cpu, memory + size.memory
            if gpus >= need.gpus and cpu >= need.cpu and memory >= need.memory:
                return usage.until
        return None

    def cached_time_for(self, need: Size) -> float | None:
        """A search asks every node of a pool, and most have not changed since the last pass."""
        if need not in self.time_for_cache:
            if len(self.time_for_cache) >= _MOST_CACHED_SIZES:
                self.time_for_cache.clear()
            self.time_for_cache[need] = self.time_for(need)
        return self.time_for_cache[need]

    @property
    def held(self) -> Size:
        held = ZERO
        for _, size in self.holds.values():
            held = held.plus(size)
        return held
