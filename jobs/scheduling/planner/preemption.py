"""Who is preempted.

A waiting job may stop running attempts in three cases, which are tried in this order:

1. The attempts yield to it, as `yielding` says. They may also be stopped in the other two cases.
2. The job keeps its team within its guarantee. It may stop attempts of teams that are above their guarantee for the
   same GPU type. Priority plays no part.
3. The job has high priority. It may stop its own team's low-priority attempts, to get their nodes or their quota.

In the last two cases an attempt is safe until it has had its team's minimum runtime.

Nothing is stopped unless that lets the job start. The freed capacity is then held for the job. Attempts on a draining
or unreachable cluster are never stopped. A pool that can add nodes does so instead of preempting, unless
SLIPWAY_PREEMPT_BEFORE_GROWING is set or the victims are above their limit.

An attempt is stopped whole. Among the sets of victims that would do, `victim_search` prefers the one that takes teams
least below their guarantees, then the one that loses the least work (GPUs times running time), then the fewest GPUs.
"""

from collections.abc import Iterable
from dataclasses import replace

from jobs.scheduling.planner import messages, yielding
from jobs.scheduling.planner.cycle_state import ActiveHold, CycleState
from jobs.scheduling.planner.decisions import Preemption
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import HIGH, LOW, NEVER, Job
from jobs.scheduling.planner.occupancy import AttemptUsage
from jobs.scheduling.planner.victim_search import PreemptionPlan, VictimSearch
from slipway.states import HoldKind, State, Yield

# Each plan costs a search of whole pools. Further jobs are left to the next pass, which follows at once.
MAX_PLANS_PER_PASS = 8

_YIELDED = {
    Yield.RESERVED: "Preempted: it ran in room that was reserved for another job, which can now start.",
    Yield.IDLE: "Preempted: its GPUs were idle, and another job was waiting for them.",
    Yield.NO_GPUS: "Preempted: it ran on a GPU node without GPUs, and a job with GPUs needed the room.",
    Yield.OVER_LIMIT: "Preempted: it was charged for more than its team's limit, and another job needed the room.",
}


def preempt(
    cycle: CycleState, job: Job, candidates: list[Candidate], *, grow: bool, only_yielding: bool = False
) -> bool:
    """Returns whether victims were found for the job. With `grow`, the job may also count on new nodes."""
    if job.demand.pool:
        return False  # a preflight is not worth interrupting anyone's training
    for search in (_take_yielded,) if only_yielding else (_take_yielded, _reclaim, _preempt_own_low_priority):
        plans = [found for candidate in candidates if (found := search(cycle, job, candidate, grow))]
        if plans:
            _record(cycle, job, min(plans, key=lambda found: (found.candidate.rank[0], found.cost)))
            return True
    return False


def preempt_in_lent_room(cycle: CycleState, job: Job, candidates: list[Candidate], *, only_yielding: bool) -> bool:
    """The same cases, on nodes that are reserved for a start far off. The job will then yield to the reserved one."""
    for candidate in candidates:
        lender = cycle.reservations.get(candidate.pool_state)
        if not lender or not cycle.is_far_off(lender.start_by - cycle.stop_time):
            continue
        # Lifting the reservation empties the caches of the pool's searches, so it is done once for jobs that are alike.
        key = (candidate.pool_state, candidate.gang, None if only_yielding else (job.team, job.priority))
        if key in cycle.failed_in_lent_room or not cycle.may_claim(job, candidate):
            continue
        there = (usage for node in set(lender.assignment) for usage in node.uses)
        if not any(_might_be_victim(cycle, job, usage, only_yielding) for usage in there):
            cycle.failed_in_lent_room.add(key)
            continue
        if only_yielding and _lacks_quota(cycle, job, candidate):
            continue
        cycle.remove_hold(lender)
        has_victims = preempt(cycle, job, [candidate], grow=False, only_yielding=only_yielding)
        cycle.add_hold(lender)
        if has_victims:
            cycle.holds[job.id] = replace(cycle.holds[job.id], in_lent_room=True)
            return True
        cycle.failed_in_lent_room.add(key)
    return False


def preempt_to_spare_growth(cycle: CycleState, job: Job, candidate: Candidate) -> bool:
    """Case 1, for a job that could have new nodes: it first takes those that are kept outside a team's quota."""
    outside = set(filter(_can_be_stopped, yielding.without_right_to_nodes(cycle, candidate.pool_state)))
    if not outside or job.demand.pool or not cycle.may_claim(job, candidate) or _pass_limit_reached(cycle):
        return False
    found = VictimSearch(cycle, job, candidate, (), yielding_nodes=outside).run(grow=False)
    if not (found and found.victims):
        return False
    _record(cycle, job, found)
    return True


def _take_yielded(cycle: CycleState, job: Job, candidate: Candidate, grow: bool) -> PreemptionPlan | None:
    """Case 1. Every waiting job comes here, so most must leave without a search."""
    pool_state, key = candidate.pool_state, (candidate.gang, grow)
    has_own_room = job.id in cycle.usages_yielding_to
    if not has_own_room and (
        not (pool_state.yielding or job.team in cycle.idle_usages)
        or key in pool_state.failed_yields
        or _lacks_quota(cycle, job, candidate)
    ):
        return None
    if not (has_own_room or cycle.may_claim(job, candidate)) or _pass_limit_reached(cycle):
        return None
    found = _search(cycle, job, candidate, (), grow)
    if found and found.victims:  # room that is coming free by itself goes by the order of the queue
        return found
    if not has_own_room:
        pool_state.failed_yields.add(key)
    return None


def _reclaim(cycle: CycleState, job: Job, candidate: Candidate, grow: bool) -> PreemptionPlan | None:
    """Case 2: takes back GPUs that other teams have borrowed."""
    pool_state, key = candidate.pool_state, (candidate.gang, grow)
    # What yields to this job alone makes its search differ from that of an equal gang.
    failed = {} if job.id in cycle.usages_yielding_to else pool_state.failed_reclaims
    if failed.get(key) is False or not cycle.within_guarantee(job, candidate) or _pass_limit_reached(cycle):
        return None
    given_up = yielding.giving_up_quota(cycle, job, candidate)
    charges = cycle.charges(job, candidate)
    if any(limit.free_from(cycle.stopped_by, given_up).gpus < amount.gpus for limit, amount in charges):
        return None
    if key not in failed:
        borrowers = [
            usage
            for usage in pool_state.usages
            if usage.gpus and cycle.limits.borrowed_gpus(usage.job.team, usage.gpu_type) > 0
        ]
        unprotected = [usage for usage in borrowers if not _is_protected(cycle, usage)]
        if found := _search(cycle, job, candidate, unprotected, grow):
            return found
        failed[key] = len(unprotected) < len(borrowers) and bool(_search(cycle, job, candidate, borrowers, grow))
    if failed[key]:
        cycle.awaiting_minimum_runtime[job.id] = candidate.pool
        pool_state.claimant = pool_state.claimant or job.id
    return None


def _preempt_own_low_priority(cycle: CycleState, job: Job, candidate: Candidate, grow: bool) -> PreemptionPlan | None:
    """Case 3: a high-priority job replaces low-priority attempts of its own team."""
    if job.priority != HIGH or not cycle.may_claim(job, candidate):
        return None
    own = cycle.low_priority_usages.get(job.team, ())
    low = [usage for usage in own if _can_be_stopped(usage) and not _is_protected(cycle, usage)]
    if not low or _pass_limit_reached(cycle):
        return None
    return _search(cycle, job, candidate, low, grow)


def _search(
    cycle: CycleState, job: Job, candidate: Candidate, preemptible: Iterable[AttemptUsage], grow: bool
) -> PreemptionPlan | None:
    for_nodes, for_quota = yielding.giving_up_nodes, yielding.giving_up_quota
    return VictimSearch(
        cycle,
        job,
        candidate,
        preemptible=set(filter(_can_be_stopped, preemptible)),
        yielding_nodes=set(filter(_can_be_stopped, for_nodes(cycle, job, candidate))),
        yielding_quota=set(filter(_can_be_stopped, for_quota(cycle, job, candidate))),
    ).run(grow=grow)


def _lacks_quota(cycle: CycleState, job: Job, candidate: Candidate) -> bool:
    """Whether a limit would block the job even without its team's idle attempts."""
    idle = [usage for usage in cycle.idle_usages.get(job.team, ()) if _can_be_stopped(usage)]
    return any(
        limit.free_until(NEVER).gpus + sum(limit.uses[usage].gpus for usage in idle if usage in limit.uses)
        < amount.gpus
        for limit, amount in cycle.charges(job, candidate)
    )


def _might_be_victim(cycle: CycleState, job: Job, usage: AttemptUsage, only_yielding: bool) -> bool:
    if usage.yields not in (None, Yield.RESERVED):
        return True
    team = usage.job.team
    is_outranked = (
        usage.job.priority == LOW if team is job.team else cycle.limits.borrowed_gpus(team, usage.gpu_type) > 0
    )
    return is_outranked and not only_yielding


def _is_protected(cycle: CycleState, usage: AttemptUsage) -> bool:
    attempt, minimum = usage.attempt, usage.job.team.minimum_runtime
    if not minimum or attempt is None:
        return False
    return attempt.state != State.RUNNING or cycle.now < attempt.since + minimum


def _can_be_stopped(usage: AttemptUsage) -> bool:
    """An attempt that was admitted in this very pass has no row yet, and is not stopped."""
    return usage.attempt is not None and not usage.stopping and usage.pool.cluster.accepts_jobs


def _pass_limit_reached(cycle: CycleState) -> bool:
    if cycle.preemption_plans >= MAX_PLANS_PER_PASS:
        cycle.plan.needs_another_pass = True
    return cycle.preemption_plans >= MAX_PLANS_PER_PASS


def _record(cycle: CycleState, job: Job, found: PreemptionPlan) -> None:
    in_its_room = yielding.in_room_of(cycle, job, found.candidate)
    for victim in found.victims:
        assert victim.attempt
        if victim.yields and (victim.yields != Yield.RESERVED or victim in in_its_room):
            message = _YIELDED[victim.yields]
        else:
            message = _message(cycle, job, victim)
        cycle.plan.preemptions.append(Preemption(victim.attempt, job, message))
        cycle.mark_stopping(victim)
    cycle.preemption_plans += 1
    cycle.add_hold(ActiveHold(job, HoldKind.PREEMPTION, found.candidate, found.assignment, cycle.stopped_by))


def _message(cycle: CycleState, job: Job, victim: AttemptUsage) -> str:
    team = victim.job.team
    if team is job.team:
        return f"Preempted by {job.id}, a high-priority job of {team.slug}; this one has low priority."
    active_gpus = cycle.limits.active_gpus[team, victim.gpu_type]
    guarantee = active_gpus - cycle.limits.borrowed_gpus(team, victim.gpu_type)
    holding = f"{team.slug} held {messages.gpus(active_gpus, victim.gpu_type)}, above its guarantee of {guarantee}"
    return f"Preempted: {holding}, and another team reclaimed its own."
