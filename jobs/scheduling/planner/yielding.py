"""Attempts that run in room that is not their own. They are stopped before any other, whatever their minimum runtime.

| An attempt that                                  | Yields to         | Gives up        |
|--------------------------------------------------|-------------------|-----------------|
| runs in room that is held for a waiting job      | that job          | nodes and quota |
| is idle, under a rule that says to yield         | any job with GPUs | nodes and quota |
| has failed, and whose replicas are kept          | any job with GPUs | nodes and quota |
| has no GPUs, on nodes that have                  | any job with GPUs | nodes           |
| is charged for more than its team's limit leaves | any job with GPUs | nodes           |

A job starts in held room, or above its limit, only if it can start in no other way.
"""

from jobs.scheduling.planner import fair_use
from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import Attempt, Job
from jobs.scheduling.planner.occupancy import AttemptUsage
from jobs.scheduling.planner.pool_state import Assignment, PoolState
from jobs.scheduling.planner.quota_limits import NO_QUOTA, never_met
from slipway.states import Yield


def in_room_of(cycle: CycleState, job: Job, candidate: Candidate) -> set[AttemptUsage]:
    """The attempts that yield to this job in particular. A guarantee does not yield to a borrower."""
    if job.id not in cycle.usages_yielding_to:
        return set()
    borrows = not cycle.within_guarantee(job, candidate)
    return {
        usage
        for usage in cycle.usages_yielding_to[job.id]
        if not usage.stopping and usage.pool.cluster.accepts_jobs and not (borrows and _has_claim(cycle, usage, job))
    }


def giving_up_quota(cycle: CycleState, job: Job, candidate: Candidate) -> set[AttemptUsage]:
    idle = cycle.idle_usages.get(job.team, ()) if candidate.gang.gpus and cycle.may_claim(job, candidate) else ()
    return {*idle, *in_room_of(cycle, job, candidate)}


def giving_up_nodes(cycle: CycleState, job: Job, candidate: Candidate) -> set[AttemptUsage]:
    to_anyone = candidate.pool_state.yielding if cycle.may_claim(job, candidate) else ()
    return {*to_anyone, *in_room_of(cycle, job, candidate)}


def owners_of_room(
    cycle: CycleState, job: Job, candidate: Candidate, assignment: Assignment, end: float, *, over_limit: bool
) -> tuple[str, ...]:
    """The ids of the waiting jobs that the job must yield to, if it starts on these nodes."""
    owners = {
        owner
        for capacity, size in cycle.needs(job, candidate, assignment, over_limit=over_limit)
        if capacity.open_holds and not capacity.free_until(end).covers(size)
        for owner in capacity.open_holds
    }
    # Otherwise a stream of new borrowers, each with its minimum runtime, could keep a team from its guarantee.
    claimant = candidate.pool_state.claimant
    if claimant not in ("", job.id) and job.team.minimum_runtime and not cycle.within_guarantee(job, candidate):
        owners |= {claimant} if cycle.snapshot.jobs[claimant].team is not job.team else set()
    return tuple(sorted(owners))


def may_grow_over_limit(cycle: CycleState, job: Job, candidate: Candidate) -> bool:
    """Nodes are added above a limit only for a job that could otherwise never run, and for one of a team at a time."""
    return job.team not in cycle.limits.teams_over_limit and _has_right_to_nodes(cycle, job, candidate)


def without_right_to_nodes(cycle: CycleState, pool_state: PoolState) -> set[AttemptUsage]:
    """The attempts for which the pool would not have grown. If it grew around them, they would take those nodes too."""
    return {
        usage
        for usage in pool_state.yielding
        if usage.yields == Yield.OVER_LIMIT
        and not any(
            candidate.pool_state is pool_state and _has_right_to_nodes(cycle, usage.job, candidate)
            for candidate in cycle.candidates(usage.job)
        )
    }


def no_longer_yielding(cycle: CycleState) -> list[Attempt]:
    """The attempts that run in the room of jobs which have all started or gone, and that were not in their way."""
    jobs = cycle.snapshot.jobs
    return [
        usage.attempt
        for usage in dict.fromkeys(usage for usages in cycle.usages_yielding_to.values() for usage in usages)
        if usage.attempt
        and not usage.stopping
        and not any(pk in jobs and jobs[pk].queued and pk not in cycle.usages for pk in usage.attempt.yields_to)
    ]


def _has_right_to_nodes(cycle: CycleState, job: Job, candidate: Candidate) -> bool:
    """Of a job above a limit. Its team's limit must have a GPU for each node, as it would if each replica had one."""
    limit = job.team.quotas.get(candidate.pool.gpu_type or "", NO_QUOTA).limit
    nodes = len(fair_use.on_empty_nodes(candidate.gang, candidate.pool.shape))
    return nodes <= limit and never_met(cycle.charges(job, candidate))


def _has_claim(cycle: CycleState, usage: AttemptUsage, job: Job) -> bool:
    """Whether the attempt's team has come within its guarantee, so that it would take the room straight back."""
    team = usage.job.team
    is_guaranteed = usage.gpus > 0 and cycle.limits.borrowed_gpus(team, usage.gpu_type) <= 0
    return is_guaranteed and team is not job.team and usage.yields == Yield.RESERVED
