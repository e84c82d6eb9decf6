"""Quota limits and caps as capacities, and how many GPUs each team uses compared with its guarantee."""

from collections import Counter
from typing import NamedTuple

from jobs.scheduling.planner.decisions import Reason
from jobs.scheduling.planner.demand import Size
from jobs.scheduling.planner.model import Job, Quota, Team
from jobs.scheduling.planner.occupancy import Capacity

NO_QUOTA = Quota(0, 0)
_ONE = Size(1)


class Limit(Capacity):
    """A cap on GPUs or on jobs. Either count is kept in `Size.gpus`, so that nodes and limits share their code."""

    __slots__ = ("code", "first_blocked_job")

    def __init__(self, code: Reason, maximum: int) -> None:
        super().__init__(Size(maximum))
        self.code = code
        self.first_blocked_job = ""  # its id; it has a hold on this limit for the rest of the pass


class Charge(NamedTuple):
    """How much of a limit a job takes."""

    limit: Limit
    amount: Size


class Limits:
    def __init__(self) -> None:
        self._limits: dict[tuple[object, ...], Limit] = {}
        self._charges: dict[tuple[object, ...], list[Charge]] = {}
        # By team and GPU type. Active GPUs are those of attempts that are not stopping. Incoming GPUs are those of jobs
        # that have a preemption or resize hold.
        self.active_gpus: Counter[tuple[Team, str | None]] = Counter()
        self.incoming_gpus: Counter[tuple[Team, str | None]] = Counter()
        self.teams_over_limit: set[Team] = set()  # those with an attempt that was admitted above a limit

    @property
    def size(self) -> int:
        return len(self._charges)

    def rewind(self) -> None:
        """Forgets all that the last pass added, apart from usage."""
        self.incoming_gpus.clear()
        self.teams_over_limit.clear()
        for limit in self._limits.values():
            if limit.holds or limit.first_blocked_job:
                limit.clear_holds()
                limit.first_blocked_job = ""

    def charges(self, job: Job, gpu_type: str | None, gpus: int) -> list[Charge]:
        key = (job.team, job.owner, job.sweep, job.demand.session, gpu_type, gpus)
        if key not in self._charges:
            self._charges[key] = self._compute_charges(job, gpu_type, gpus)
        return self._charges[key]

    def _compute_charges(self, job: Job, gpu_type: str | None, gpus: int) -> list[Charge]:
        team, charges = job.team, []
        if gpus and gpu_type:
            maximum = team.quotas.get(gpu_type, NO_QUOTA).limit
            charges.append(Charge(self._limit(Reason.TEAM_LIMIT, maximum, team, gpu_type), Size(gpus)))
            if team.max_gpus_per_member is not None:
                limit = self._limit(Reason.MEMBER_LIMIT, team.max_gpus_per_member, team, job.owner)
                charges.append(Charge(limit, Size(gpus)))
            if job.demand.session and team.max_session_gpus is not None:
                charges.append(Charge(self._limit(Reason.SESSION_LIMIT, team.max_session_gpus, team), Size(gpus)))
        if team.max_active_jobs is not None:
            charges.append(Charge(self._limit(Reason.ACTIVE_JOBS, team.max_active_jobs, team), _ONE))
        if job.sweep:
            charges.append(Charge(self._limit(Reason.SWEEP_LIMIT, job.sweep.max_parallel, job.sweep), _ONE))
        return charges

    def with_blocked_job(self) -> list[Limit]:
        return [limit for limit in self._limits.values() if limit.first_blocked_job]

    def borrowed_gpus(self, team: Team, gpu_type: str | None) -> int:
        """How many GPUs the team has borrowed. Negative while it is under its guarantee."""
        return self.active_gpus[team, gpu_type] - team.quotas.get(gpu_type or "", NO_QUOTA).guarantee

    def within_guarantee(self, team: Team, gpu_type: str | None, gpus: int) -> bool:
        """Whether the team would still be within its guarantee with `gpus` more."""
        return 0 < gpus <= -self.borrowed_gpus(team, gpu_type) - self.incoming_gpus.get((team, gpu_type), 0)

    def _limit(self, code: Reason, maximum: int, *scope: object) -> Limit:
        key = (code, *scope)
        if key not in self._limits:
            self._limits[key] = Limit(code, maximum)
        return self._limits[key]


def blocking(charges: list[Charge], end: float, yielding: bool = False) -> list[Charge]:
    """The charges that cannot be met from now until `end`."""
    return [charge for charge in charges if charge.limit.free_until(end, yielding).gpus < charge.amount.gpus]


def never_met(charges: list[Charge]) -> bool:
    return any(limit.total.gpus < amount.gpus for limit, amount in charges)
