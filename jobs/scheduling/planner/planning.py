"""The entry point of the planner: the steps of one scheduling pass, in order."""

from contextlib import nullcontext

from jobs.scheduling.planner import (
    estimates,
    holds,
    order,
    placement,
    provisioning,
    reasons,
    reservations,
    resizing,
    shortcuts,
    yielding,
)
from jobs.scheduling.planner.avoidance import avoiding
from jobs.scheduling.planner.cycle_state import ActiveHold, CycleState
from jobs.scheduling.planner.decisions import Plan
from jobs.scheduling.planner.memo import Candidate, JobClass, Memo
from jobs.scheduling.planner.model import HIGH, Job, Snapshot
from jobs.scheduling.planner.preemption import preempt, preempt_in_lent_room, preempt_to_spare_growth
from slipway.states import HoldKind, Scaler


def plan(snapshot: Snapshot, memo: Memo | None = None) -> Plan:
    cycle = decide(snapshot, memo)
    explain(cycle)
    return cycle.plan


def explain(cycle: CycleState) -> None:
    """Gives each waiting job its reason, place and estimated start. It is the last use of the cycle."""
    cycle.plan.waits = reasons.explain(cycle)
    estimates.estimate(cycle, cycle.plan.waits)


def decide(snapshot: Snapshot, memo: Memo | None = None) -> CycleState:
    """Makes every decision, but explains no wait."""
    decisions = Plan()
    cycle = CycleState(resizing.at_wanted_sizes(snapshot, decisions), decisions, memo)

    # Holds and admitted attempts from earlier passes get their capacity before the queue does.
    holds.restore_holds(cycle)
    provisioning.assign_unbound(cycle)
    holds.admit_held(cycle)

    cycle.waiting = _schedule_queue(cycle)

    decisions.no_longer_yielding = yielding.no_longer_yielding(cycle)
    decisions.holds = [hold.to_stored() for hold in cycle.holds.values()]
    decisions.pool_targets = [
        provisioning.pool_target(cycle, pool_state)
        for pool_state in cycle.pool_states.values()
        if pool_state.pool.scaler == Scaler.CLUSTER_API
    ]
    return cycle


def _schedule_queue(cycle: CycleState) -> list[Job]:
    """Considers each queued job and each requested resize once. Returns the jobs that still wait, in order."""
    held = _held_nodes(cycle)
    considered = []
    in_vain: dict[JobClass, int] = {}  # the cycle's version before one of its jobs was last considered
    for job in order.in_turn_order(cycle, cycle.pending):
        if not job.wanted_workers:
            considered.append(job)
        job_class, version = shortcuts.class_if_typical(cycle, job), cycle.version
        if job_class and (in_vain.get(job_class) == version or shortcuts.can_only_wait(cycle, job, job_class)):
            continue
        _consider(cycle, job)
        if job_class and job.id not in cycle.awaiting_minimum_runtime:
            in_vain[job_class] = version
    waiting = [job for job in considered if job.id not in cycle.usages]
    if waiting and held - _held_nodes(cycle):
        # A hold has moved, and jobs that were considered earlier may fit on the nodes that it left.
        cycle.plan.needs_another_pass = True
    return waiting


def _consider(cycle: CycleState, job: Job) -> None:
    outranked = []
    with avoiding(cycle, job) if job.avoided_nodes else nullcontext():
        if job.wanted_workers:
            resizing.resize(cycle, job)
        elif job.id not in cycle.usages:
            outranked = _schedule_job(cycle, job)
    for hold in outranked:
        reservations.start_or_hold(cycle, hold)
        # If that hold is gone, jobs that it blocked earlier in this pass may now fit.
        cycle.plan.needs_another_pass |= hold.job.id not in cycle.holds


def _held_nodes(cycle: CycleState) -> set[tuple[str, str, str]]:
    return {(pk, hold.candidate.pool.name, node.name) for pk, hold in cycle.holds.items() for node in hold.assignment}


def _schedule_job(cycle: CycleState, job: Job) -> list[ActiveHold]:
    """Tries to start the job, to preempt for it, to start it in room that is not its own, and to reserve for it.

    Returns the holds that had to yield to it, which it has removed.
    """
    candidates, own_hold = cycle.available_candidates(job), cycle.holds.get(job.id)
    if not candidates or (own_hold and own_hold.kind not in (HoldKind.RESERVATION, HoldKind.RECOVERY)):
        return []
    if own_hold:
        cycle.remove_hold(own_hold)
    if _start(cycle, job, candidates):
        return []

    outranked = []
    has_rank = job.priority == HIGH or any(cycle.within_guarantee(job, candidate) for candidate in candidates)
    if has_rank:
        outranked = reservations.outranked(cycle, job, candidates)
        for hold in outranked:
            cycle.remove_hold(hold)
        if outranked and _start(cycle, job, candidates):
            return outranked
    if preempt(cycle, job, candidates, grow=True, only_yielding=not has_rank):
        return outranked
    # Room of its own that comes soon is worth more than room that it would have to yield.
    may_yield = own_hold is None or cycle.is_far_off(own_hold.start_by)
    if may_yield and (options := placement.options(cycle, job, candidates, to_yield=True)):
        placement.start(cycle, job, options[0], options[1:])
    elif not (may_yield and preempt_in_lent_room(cycle, job, candidates, only_yielding=not has_rank)):
        reservations.reserve(cycle, job, candidates, own_hold)
    return outranked


def _start(cycle: CycleState, job: Job, candidates: list[Candidate]) -> bool:
    options = placement.options(cycle, job, candidates)
    if not options:
        return False
    if options[0].grows and preempt_to_spare_growth(cycle, job, options[0].candidate):
        return True
    prefer_preemption = cycle.snapshot.preempt_before_growing and all(option.grows for option in options)
    if not (prefer_preemption and preempt(cycle, job, candidates, grow=False)):
        placement.start(cycle, job, options[0], options[1:])
    return True
