"""Tells cheaply that considering a job would change nothing. That holds for most jobs of a long queue."""

from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.memo import Candidate, JobClass
from jobs.scheduling.planner.model import HIGH, Job


def class_if_typical(cycle: CycleState, job: Job) -> JobClass | None:
    """None if something sets the job apart. Until the cycle's state changes, the others of a class all fare alike."""
    if job.id in cycle.singled_out or job.not_before > cycle.now or job.avoided_nodes or job.wanted_workers:
        return None
    return cycle.class_of(job)


def can_only_wait(cycle: CycleState, job: Job, job_class: JobClass) -> bool:
    """Whether a typical job has no right to preempt, no limit to wait for, and only pools that are closed to it."""
    if job.priority == HIGH or job.team in cycle.idle_usages or job.team.spent_budgets or job.team.refusals:
        return False
    if job_class.pools_key not in cycle.closed:
        if not all(_is_closed(cycle, candidate) for candidate in job_class.accepting):
            return False
        cycle.closed.add(job_class.pools_key)
    for quota, most in job_class.guaranteed_up_to:
        if cycle.limits.active_gpus[quota] <= most:
            return False
    for limit, amount in job_class.first_charges:
        if not limit.first_blocked_job and (limit.holds or limit.free.gpus < amount.gpus):
            return False
    return True


def _is_closed(cycle: CycleState, candidate: Candidate) -> bool:
    """Whether earlier jobs have shown that the pool is full, is reserved, and has nothing that would yield."""
    pool_state, gang = candidate.pool_state, candidate.gang
    lender = cycle.reservations.get(pool_state)
    if lender is None or gang not in pool_state.too_full:
        return False
    if pool_state.yielding and (gang, True) not in pool_state.failed_yields:
        return False
    lends = cycle.is_far_off(lender.start_by - cycle.stop_time)
    return not lends or (pool_state, gang, None) in cycle.failed_in_lent_room
