"""Anything of which there is a fixed amount, over time: a node's room, or what a limit allows."""

from collections.abc import Collection
from dataclasses import dataclass, field
from operator import attrgetter

from jobs.scheduling.planner.gangs import NOTHING, Size
from jobs.scheduling.planner.model import NEVER, Attempt, Job, Pool

ALREADY = -NEVER


@dataclass(eq=False, slots=True)
class Tenant:
    """An attempt, old or admitted in this pass, as something that takes up room."""

    job: Job
    pool: Pool
    gpu_type: str | None
    gpus: int
    until: float  # the latest that it will be gone
    attempt: Attempt | None = None
    leaving: bool = False
    accounts: list["Account"] = field(default_factory=list)


class Account:
    """Tenants use it from now until they leave. A hold keeps part of it from some time on, for good."""

    __slots__ = ("capacity", "free", "holds", "spare", "uses")

    def __init__(self, capacity: Size) -> None:
        self.capacity = capacity
        self.free = capacity
        self.uses: dict[Tenant, Size] = {}
        self.holds: dict[str, tuple[float, Size]] = {}  # by job id
        self.spare: dict[float, Size] = {}  # free_at, remembered for the times at which holds begin

    def use(self, tenant: Tenant, size: Size) -> None:
        if tenant in self.uses:
            self.uses[tenant] = self.uses[tenant].plus(size)
        else:
            self.uses[tenant] = size
            tenant.accounts.append(self)
        self.free = self.free.minus(size)
        self.spare.clear()

    def hold(self, job_id: str, since: float, size: Size) -> None:
        self.holds[job_id] = (since, size)
        self.spare.clear()

    def lift(self, job_id: str) -> None:
        del self.holds[job_id]
        self.spare.clear()

    def free_until(self, end: float) -> Size:
        """What a job that starts now and is gone by `end` can have, without delaying any hold."""
        free = self.free
        for since, _ in self.holds.values():
            if since < end:
                if since not in self.spare:
                    self.spare[since] = self.free_at(since)
                free = free.least(self.spare[since])
        return free

    def free_from(self, start: float, without: Collection[Tenant] = ()) -> Size:
        """What a job can have from `start` on, if these tenants were made to leave."""
        free = self.free_at(start, without)
        for since, _ in self.holds.values():
            if since > start:
                free = free.least(self.free_at(since, without))
        return free

    def unused_at(self, time: float, without: Collection[Tenant] = ()) -> Size:
        """Whether held or not."""
        free = self.free
        for tenant, size in self.uses.items():
            if tenant.until <= time or tenant in without:
                free = free.plus(size)
        return free

    def free_at(self, time: float, without: Collection[Tenant] = ()) -> Size:
        free = self.unused_at(time, without)
        for since, size in self.holds.values():
            if since <= time:
                free = free.minus(size)
        return free

    def time_for(self, need: Size) -> float | None:
        """When `need` will be free beside all holds: NEVER if a tenant has no time limit, None if it cannot be."""
        free = self.free.minus(self.held) if self.holds else self.free
        if free.covers(need):
            return ALREADY
        gpus, cpu, memory = free  # unpacked, since a search of a large pool spends its time here
        for tenant in sorted(self.uses, key=attrgetter("until")):
            size = self.uses[tenant]
            gpus, cpu, memory = gpus + size.gpus, cpu + size.cpu, memory + size.memory
            if gpus >= need.gpus and cpu >= need.cpu and memory >= need.memory:
                return tenant.until
        return None

    @property
    def held(self) -> Size:
        held = NOTHING
        for _, size in self.holds.values():
            held = held.plus(size)
        return held
