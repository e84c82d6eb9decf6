"""Explains why a job waits, with numbers. A message never names another team, or its jobs or members."""

from collections import defaultdict
from collections.abc import Container

from jobs.scheduling.planner import eligibility, lines, messages, shortcuts
from jobs.scheduling.planner.avoidance import avoided_nodes
from jobs.scheduling.planner.cycle_state import ActiveHold, CycleState
from jobs.scheduling.planner.decisions import Reason, Wait
from jobs.scheduling.planner.demand import Size, SizedGang
from jobs.scheduling.planner.memo import Candidate, JobClass
from jobs.scheduling.planner.model import NEVER, Job
from jobs.scheduling.planner.occupancy import AttemptUsage
from jobs.scheduling.planner.pool_state import PoolState, first_fit
from jobs.scheduling.planner.quota_limits import Charge, Limit, blocking
from slipway.states import HoldKind, Scaler, State
from slipway.text import counted

_GPU_LIMITS = (Reason.TEAM_LIMIT, Reason.MEMBER_LIMIT, Reason.SESSION_LIMIT)
# If pools give different reasons, the job shows the first of these.
_REASON_PRECEDENCE = [Reason.NO_ROOM, *_GPU_LIMITS, Reason.ACTIVE_JOBS, Reason.SWEEP_LIMIT]
_RECLAIMS_LATER = " It reclaims its guarantee in {} once the jobs there have had their minimum runtime."


def explain(cycle: CycleState, far_back: Container[Job] | None = None) -> list[Wait]:
    """With `far_back`, only those are explained of the jobs that have neither an exact place nor a hold."""
    places, waits = lines.places(cycle, cycle.waiting), []
    of_class: dict[JobClass, tuple[Reason, str]] = {}  # the reasons that have no current counts
    # A hold on a limit blocks only the jobs behind its owner. So remove these holds, and restore each after its job.
    limit_holds: dict[str, list[tuple[Limit, float, Size, bool]]] = defaultdict(list)
    for limit in cycle.limits.with_blocked_job():
        owner = limit.first_blocked_job
        limit_holds[owner].append((limit, *limit.holds[owner], owner in limit.open_holds))
        limit.remove_hold(owner)
    for job in cycle.waiting:
        line, place = places[job]
        live = place < lines.EXACT_PLACES
        if live or far_back is None or job in far_back or job.id in cycle.holds:
            if live or not (job_class := shortcuts.class_if_typical(cycle, job)):
                code, message = why(cycle, job, live=live)
            elif job_class in of_class:
                code, message = of_class[job_class]
            else:
                code, message = of_class[job_class] = why(cycle, job, live=False)
            if pool := cycle.awaiting_minimum_runtime.get(job.id):
                message += _RECLAIMS_LATER.format(pool.name)
            waits.append(Wait(job, code, message, line, place))
        for limit, since, amount, is_open in limit_holds.get(job.id, ()):
            limit.add_hold(job.id, since, amount, is_open=is_open)
            of_class.clear()
    return waits


def why(cycle: CycleState, job: Job, *, live: bool) -> tuple[Reason, str]:
    if hold := cycle.holds.get(job.id):
        return _hold_reason(cycle, hold)
    if not (candidates := cycle.candidates(job)):
        problems = eligibility.why_never_runs(job.team, job.demand, cycle.snapshot.pools)
        return Reason.CANNOT_RUN, f"It cannot run until an admin changes something. {problems[0].message}"
    if blocker := cycle.job_blocker(job):
        return blocker
    obstacles = []
    for candidate in candidates:
        obstacles.append(obstacle(cycle, job, candidate, live=live))
        if not live and obstacles[-1][0] == Reason.NO_ROOM:
            return (
                Reason.NO_ROOM,
                f"Needs {messages.need(job.demand, None)}. No pool that it may use has enough free capacity yet.",
            )
    codes = [code for code, _ in obstacles]
    code = next((code for code in _REASON_PRECEDENCE if code in codes), codes[0])
    closest = [candidate for candidate, other in zip(candidates, codes, strict=True) if other == code]
    gpu_types = {candidate.pool.gpu_type for candidate in closest}
    need = messages.need(job.demand, gpu_types.pop() if len(gpu_types) == 1 else None)
    details = list(dict.fromkeys(message for other, message in obstacles if other == code != Reason.REFUSED))[:3]
    if answers := [message for other, message in obstacles if other == Reason.REFUSED]:
        details += [*answers, "The job keeps its place in line and is tried again. Admins can see these answers."]
    return code, " ".join([f"Needs {need}.", *details])


def obstacle(cycle: CycleState, job: Job, candidate: Candidate, *, live: bool = True) -> tuple[Reason, str]:
    """Why the job could not start in this pool. With `live`, the message includes current counts."""
    if blocker := cycle.pool_blocker(job, candidate):
        return blocker
    charges = cycle.charges(job, candidate)
    for state in (State.STARTING, State.SCALING) if candidate.pool_state.may_grow else (State.STARTING,):
        end = cycle.latest_end(job, candidate.pool, state, cycle.now)
        blocked = blocking(charges, end, yielding=True)
        if blocked and (
            state == State.STARTING or candidate.pool_state.fit(candidate.gang, end, grow=True, yielding=True)
        ):
            message = _limit_message(job, candidate, blocked[0], live)
            if blocked[0].limit.code in _GPU_LIMITS and candidate.charged_gpus > candidate.gang.gpus:
                message = f"{message} {_extra_charge_message(cycle, job, candidate, end)}"
            return blocked[0].limit.code, message
    if not live:
        return Reason.NO_ROOM, ""
    avoided = [node for node in avoided_nodes(cycle, job) if candidate.pool_state.usable.get(node.name) is node]
    if avoided:
        summary = _free_gpus_message(candidate.pool_state, candidate.gang)
        return Reason.NO_ROOM, f"{summary} The job avoids {counted(len(avoided), 'node')} there, after a fault."
    return Reason.NO_ROOM, _no_capacity(candidate)


def for_resize(cycle: CycleState, job: Job, usage: AttemptUsage) -> tuple[Reason, str]:
    if not usage.pool.cluster.reachable:
        return Reason.NO_CLUSTER, f"Its cluster, {usage.pool.cluster.name}, cannot be reached to stop it."
    restarts = "A resize starts a new attempt"
    if not (candidates := cycle.available_candidates(job)):
        code, message = why(cycle, job, live=True)
        return code, f"{restarts}, and none may start now. {message}"
    if candidate := next(
        (candidate for candidate in candidates if _fits_without_holds(cycle, job, candidate, usage)), None
    ):
        runtime_note = "" if job.max_runtime == NEVER else " with its whole max_runtime"
        delays = f"which would delay a waiting job that is next for the nodes or quota in {candidate.pool.name}"
        return Reason.RESERVED, f"{restarts}{runtime_note}, {delays}."
    candidate = candidates[0]
    need = f"It needs {messages.need(job.demand, candidate.pool.gpu_type)} and holds {usage.gpus}."
    for limit, amount in cycle.charges(job, candidate):
        if limit.unused_at(cycle.stopped_by, [usage]).gpus < amount.gpus:
            return limit.code, f"{need} {_limit_message(job, candidate, Charge(limit, amount), live=True)}"
    return Reason.NO_ROOM, f"{need} {_no_capacity(candidate)}"


def _fits_without_holds(cycle: CycleState, job: Job, candidate: Candidate, usage: AttemptUsage) -> bool:
    sizes, stopped_by = candidate.gang.sizes, cycle.stopped_by
    return all(
        limit.unused_at(stopped_by, [usage]).covers(amount) for limit, amount in cycle.charges(job, candidate)
    ) and any(
        first_fit(sizes, ((node, node.unused_at(stopped_by, [usage])) for node in group))
        for group in candidate.pool_state.node_groups(candidate.gang)
    )


def _hold_reason(cycle: CycleState, hold: ActiveHold) -> tuple[Reason, str]:
    job, pool = hold.job, hold.candidate.pool
    need = f"Needs {messages.need(job.demand, pool.gpu_type)}."
    if hold.kind == HoldKind.RESIZE:
        return Reason.RESIZING, f"{need} Capacity for its new size is held in {pool.name}."
    if hold.kind == HoldKind.RECOVERY:
        return Reason.RECOVERING, f"{need} It keeps its good nodes in {pool.name} while it waits for a replacement."
    if hold.kind == HoldKind.PREEMPTION:
        return Reason.PREEMPTING, f"{need} Other jobs are stopping in {pool.name}, and their capacity is held for it."
    short = [charge for charge in cycle.charges(job, hold.candidate) if charge.limit.free.gpus < charge.amount.gpus]
    shortage = (
        _limit_message(job, hold.candidate, short[0], live=True)
        if short
        else _free_gpus_message(hold.candidate.pool_state, hold.candidate.gang)
    )
    message = f"{need} {shortage} It is next in {pool.name}, where capacity is reserved for it as other jobs end."
    if hold.start_by == NEVER:
        message += " Its start time is unknown, since a job on those nodes has no max_runtime."
    if cycle.is_far_off(hold.start_by):
        message += " Other jobs may use the room meanwhile, and yield as soon as this one can start."
    if hold.start_by < NEVER and not cycle.within_guarantee(job, hold.candidate):
        message += " It would borrow these GPUs, so a team that claims its guarantee goes first."
    return Reason.RESERVED, message


def _limit_message(job: Job, candidate: Candidate, charge: Charge, live: bool) -> str:
    limit, team = charge.limit, job.team.slug
    maximum = limit.total.gpus
    rule = {
        Reason.TEAM_LIMIT: f"The limit of {team} is {messages.gpus(maximum, candidate.pool.gpu_type)}",
        Reason.MEMBER_LIMIT: f"A member of {team} may hold {counted(maximum, 'GPU')}",
        Reason.SESSION_LIMIT: f"The sessions of {team} may hold {counted(maximum, 'GPU')}",
        Reason.ACTIVE_JOBS: f"{team} may have {counted(maximum, 'active job')}",
        Reason.SWEEP_LIMIT: f"Its sweep runs {counted(maximum, 'job')} at a time",
    }[limit.code]
    if maximum < charge.amount.gpus:
        return f"{rule}."
    if not live:
        return f"{rule}, and other jobs use that up."
    used = f"{rule}, with {maximum - limit.free.gpus:,} in use"
    if limit.free.gpus >= charge.amount.gpus:
        return f"{used}; the rest is held for another job."
    return f"{used}."


def _extra_charge_message(cycle: CycleState, job: Job, candidate: Candidate, end: float) -> str:
    charge = messages.extra_charge(candidate.gang, candidate.pool, candidate.charged_gpus)
    if blocking(cycle.charges(job, candidate, over_limit=True), end, yielding=True):
        return charge
    return f"{charge} Above the limit it may use only spare room on ready nodes, and there is too little."


def _no_capacity(candidate: Candidate) -> str:
    pool_state, gang = candidate.pool_state, candidate.gang
    if pool_state.free_gpus()[0] < gang.gpus:
        return _free_gpus_message(pool_state, gang)
    if not pool_state.is_too_full(gang):
        held = "The nodes that it would fit on are held for another job."
        return f"{_free_gpus_message(pool_state, gang)} {held}" if gang.gpus else f"{pool_state.pool.name}: {held}"
    if pool_state.short_of(gang) or not gang.gpus:
        return _free_gpus_message(pool_state, gang)
    nodes = f"ready nodes in one {messages.domain(gang.within)}" if gang.within else "nodes in one zone"
    scattered = f"Too few {nodes} have {counted(gang.sizes[0].gpus, 'GPU')} free for a replica."
    return f"{_free_gpus_message(pool_state, gang)} {scattered}"


def _free_gpus_message(pool_state: PoolState, gang: SizedGang) -> str:
    """Names CPU or memory if that is what the pool is short of."""
    name, (free, total) = pool_state.pool.name, pool_state.free_gpus()
    short_of = pool_state.short_of(gang) if free >= gang.gpus and pool_state.is_too_full(gang) else ""
    replica = f"a replica needs {messages.size(gang.sizes[0]._replace(gpus=0))}" if short_of else ""
    if not gang.gpus:
        return f"{name} is short of {short_of}: {replica}." if short_of else f"{name} has no room for it."
    summary = f"{name} has {free:,} of {counted(total, 'GPU')} free{_growth_clause(pool_state)}"
    return f"{summary}, but is short of {short_of}: {replica}." if short_of else f"{summary}."


def _growth_clause(pool_state: PoolState) -> str:
    pool = pool_state.pool
    if pool.scaler == Scaler.FIXED:
        missing = max(pool.max_nodes, len(pool.nodes)) - len(pool_state.usable)
        return f" ({counted(missing, 'node')} of it cannot be used now)" if missing else ""
    if pool_state.may_grow:
        return f", counting up to its maximum of {counted(pool.max_nodes, 'node')}"
    return ", and will not scale up for a while, since it failed to deliver nodes"
