"""Reserves capacity for a job that cannot start yet, so that smaller jobs cannot starve it.

Other jobs may backfill, that is use the reserved capacity, only if they are certain to end before it is needed. If
that time is unknown or far off they may use it anyway, and then yield. Those do not count towards the job's start.
"""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import replace

from jobs.scheduling.planner import placement, yielding
from jobs.scheduling.planner.cycle_state import STOP_MARGIN_SECONDS, ActiveHold, CycleState
from jobs.scheduling.planner.demand import ZERO, Size
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import HIGH, LOW, NEVER, Job
from jobs.scheduling.planner.occupancy import ALREADY, AttemptUsage, Capacity
from jobs.scheduling.planner.pool_state import Assignment, NodeState, first_fit, new_nodes, requests_by_node
from jobs.scheduling.planner.quota_limits import blocking
from slipway.states import HoldKind


def reserve(cycle: CycleState, job: Job, candidates: list[Candidate], old: ActiveHold | None) -> None:
    """There is at most one reservation per pool, and one per team and GPU type.

    `old` is the job's existing reservation. It is replaced only by one that starts sooner. A recovery hold stays.
    """
    if old and old.kind == HoldKind.RECOVERY:
        return cycle.add_hold(old)
    unreserved = [
        candidate
        for candidate in candidates
        if candidate.pool_state not in cycle.reservations and cycle.may_claim(job, candidate)
    ]
    found = []
    if unreserved and not any(_lacks_only_quota(cycle, job, candidate) for candidate in candidates):
        taken = {_quota_of(hold.job, hold.candidate) for hold in cycle.reservations.values()}
        unreserved = [candidate for candidate in unreserved if _quota_of(job, candidate) not in taken]
        found = [hold for candidate in unreserved if (hold := _earliest_reservation(cycle, job, candidate))]
    best = min([old, *found] if old else found, key=lambda hold: hold.start_by, default=None)
    if best is None:
        _wait_for_limits(cycle, job, candidates)
    elif best is old:
        cycle.add_hold(old)
    else:
        start_or_hold(cycle, best)


def outranked(cycle: CycleState, job: Job, candidates: list[Candidate]) -> list[ActiveHold]:
    """The holds that must yield to the job, because it could preempt their jobs as soon as they started."""
    found = []
    for candidate in candidates:
        for hold in (*cycle.recoveries.values(), cycle.reservations.get(candidate.pool_state)):
            if hold and hold.candidate.pool is candidate.pool and _yields(cycle, hold, job, candidate):
                found.append(hold)
    return found


def _yields(cycle: CycleState, hold: ActiveHold, job: Job, candidate: Candidate) -> bool:
    if hold.job.team is job.team:
        return job.priority == HIGH and hold.job.priority == LOW and cycle.may_claim(job, candidate)
    return (
        cycle.within_guarantee(job, candidate)
        and not cycle.within_guarantee(hold.job, hold.candidate)
        and not blocking(cycle.charges(job, candidate), NEVER)
    )


def start_or_hold(cycle: CycleState, hold: ActiveHold, lender: ActiveHold | None = None) -> None:
    """Starts the job if its nodes and quota are free, and otherwise holds them.

    A reservation is dropped if it is unknown when its quota will be free. A preemption or resize hold is dropped if
    its capacity will not be free within the time that a stop takes. A recovery hold waits until it expires.

    `lender` is an open reservation that is not in force at the moment. If the job starts in its room, it yields to it.
    """
    job, candidate, assignment = hold.job, hold.candidate, hold.assignment
    needs = cycle.needs(job, candidate, assignment)
    without = yielding.in_room_of(cycle, job, candidate) if hold.kind == HoldKind.RESERVATION else set()
    start, quota = time_for(needs), time_for(cycle.charges(job, candidate), without)
    if start is None:
        if hold.kind == HoldKind.RECOVERY and quota is not None and _awaits_node(hold):
            cycle.add_hold(replace(hold, start_by=NEVER))
        return
    if without and (sooner := time_for(needs, without)) is not None:
        start = min(start, max(sooner, cycle.stopped_by))  # they are stopped while the last of the others ends
    if cycle.now < hold.start_by < start < hold.start_by + STOP_MARGIN_SECONDS:
        start = hold.start_by  # a stop began slightly late; the margin covers that, so the promise stands
    if start == ALREADY and job.queued:
        if lender:
            cycle.add_hold(lender)
        placement.start(cycle, job, placement.Option(candidate, assignment))
        if lender:
            cycle.remove_hold(lender)
    elif hold.kind == HoldKind.RESERVATION:
        if quota != NEVER and candidate.pool_state not in cycle.reservations:
            cycle.add_hold(replace(hold, start_by=start))
    elif start <= cycle.stopped_by or hold.kind == HoldKind.RECOVERY:
        cycle.add_hold(replace(hold, start_by=max(start, cycle.now)))


def time_for(needs: Sequence[tuple[Capacity, Size]], without: Collection[AttemptUsage] = ()) -> float | None:
    """When all of `needs` will be free, or None if one of them cannot be."""
    latest = ALREADY
    for capacity, size in needs:
        if (time := capacity.time_for(size, without)) is None:
            return None
        latest = max(latest, time)
    return latest


def earliest_fit(candidate: Candidate, without: Collection[AttemptUsage] = ()) -> tuple[float, Assignment] | None:
    """The earliest time at which the whole gang fits in the pool, and its nodes."""
    sizes, found = candidate.gang.sizes, []
    for group in candidate.pool_state.node_groups(candidate.gang):
        # With replicas of mixed sizes, the earliest nodes can leave gaps too small to use. First fit is the fallback.
        emptied = ((node, node.free_at(NEVER)) for node in group)
        assignment = earliest_assignment(sizes, group, {}, without) or first_fit(sizes, emptied)
        if assignment and (time := time_for(list(requests_by_node(sizes, assignment).items()), without)) is not None:
            found.append((time, assignment))
    return min(found, key=lambda pair: (pair[0], new_nodes(pair[1])), default=None)


def earliest_assignment(
    sizes: Sequence[Size],
    nodes: Sequence[NodeState],
    load: dict[NodeState, Size],
    without: Collection[AttemptUsage] = (),
) -> Assignment | None:
    """Gives each replica the node on which it fits soonest. `load` has what is already assigned, and is updated."""
    heap: list[tuple[float, bool, int, int, int]] = []
    touched = {capacity for usage in without for capacity in usage.capacities}

    def consider(index: int, size: Size) -> None:
        node = nodes[index]
        need = load[node].plus(size) if node in load else size
        time = node.time_for(need, without) if node in touched else node.cached_time_for(need)
        if time is not None:
            # Ties go to an existing node, then to the fewest GPUs to wait for, then to the tightest fit.
            lacking = min(need.gpus - node.free.gpus, size.gpus)
            heapq.heappush(heap, (time, not node.name, max(lacking, 0), -lacking, index))

    assignment: Assignment = []
    for number, size in enumerate(sizes):
        if number == 0 or size != sizes[number - 1]:
            heap.clear()
            for index in range(len(nodes)):
                consider(index, size)
        if not heap:
            return None
        index = heapq.heappop(heap)[-1]
        assignment.append(nodes[index])
        load[nodes[index]] = load.get(nodes[index], ZERO).plus(size)
        consider(index, size)
    return assignment


def _awaits_node(hold: ActiveHold) -> bool:
    """Whether all that the hold lacks is a node that the pool cannot give now, such as one that reboots."""
    load = requests_by_node(hold.candidate.gang.sizes, hold.assignment)
    return time_for([(node, size) for node, size in load.items() if node.name]) is not None


def _lacks_only_quota(cycle: CycleState, job: Job, candidate: Candidate) -> bool:
    """Such a job gets no reservation: nodes should not sit idle for a team that is at its limit."""
    return not candidate.pool_state.is_too_full(candidate.gang) and bool(blocking(cycle.charges(job, candidate), NEVER))


def _earliest_reservation(cycle: CycleState, job: Job, candidate: Candidate) -> ActiveHold | None:
    """Nodes are reserved only if the job's quota will be free no later than they are."""
    charges = cycle.charges(job, candidate)
    if any(limit.first_blocked_job for limit, _ in blocking(charges, NEVER)):
        return None
    without = yielding.in_room_of(cycle, job, candidate)
    quota = time_for(charges, without)
    if quota is None or quota == NEVER:
        return None
    known = {} if without else candidate.pool_state.earliest_fit
    found = known.get(candidate.gang)
    if candidate.gang not in known or (found and _waits_for_capacity(found[0], quota)):
        stale, found = found, earliest_fit(candidate, without)
        known[candidate.gang] = found
        cycle.version += stale is not None and stale != found
    if found and _waits_for_capacity(found[0], quota):
        return ActiveHold(job, HoldKind.RESERVATION, candidate, found[1], found[0])
    return None


def _waits_for_capacity(nodes_free_at: float, quota_free_at: float) -> bool:
    return quota_free_at == ALREADY or quota_free_at <= nodes_free_at < NEVER


def _wait_for_limits(cycle: CycleState, job: Job, candidates: list[Candidate]) -> None:
    """Holds quota for the first job that a limit blocks, so that later jobs of the team cannot starve it.

    This hold is not stored: the order is stable, so the next pass makes the same one.
    """
    blocked = blocking(cycle.charges(job, candidates[0]), NEVER)
    unclaimed = [charge for charge in blocked if not charge.limit.first_blocked_job]
    if not unclaimed or not all(blocking(cycle.charges(job, candidate), NEVER) for candidate in candidates[1:]):
        return
    for limit, amount in unclaimed:
        if (time := limit.time_for(amount, yielding.in_room_of(cycle, job, candidates[0]))) is not None:
            is_open = time == ALREADY or cycle.is_far_off(time)  # already: only attempts that yield are in its way
            limit.first_blocked_job = job.id
            cycle.version += 1
            limit.add_hold(job.id, cycle.now if time == NEVER else max(time, cycle.now), amount, is_open=is_open)


def _quota_of(job: Job, candidate: Candidate) -> tuple[object, ...]:
    return (job.team, candidate.pool.gpu_type if candidate.gang.gpus else None)
