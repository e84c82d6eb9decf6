"""Chooses the pool and nodes for a job that can start now, and writes the notes that explain the choice."""

from typing import NamedTuple

from jobs.scheduling.planner import eligibility, fair_use, messages, reasons, topology, yielding
from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.decisions import Note, Start
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import Job
from jobs.scheduling.planner.pool_state import Assignment, new_nodes, zone_of
from jobs.scheduling.planner.quota_limits import blocking
from slipway.states import State, Yield
from slipway.text import counted


class Option(NamedTuple):
    """A pool and nodes on which a job could start."""

    candidate: Candidate
    assignment: Assignment
    over_limit: bool = False

    @property
    def grows(self) -> bool:
        return new_nodes(self.assignment) > 0


def options(cycle: CycleState, job: Job, candidates: list[Candidate], *, to_yield: bool = False) -> list[Option]:
    """Where the job can start now without delaying any hold, best first.

    With `to_yield`, that includes the room of open holds, and room above its team's limit.
    """
    found = [option for candidate in candidates if (option := _option(cycle, job, candidate, to_yield))]
    return sorted(found, key=preference_key)


def preference_key(option: Option) -> tuple[object, ...]:
    preference, cost, price = option.candidate.rank
    if not option.candidate.gang.gpus:  # avoiding a new node matters more than the price
        return (option.over_limit, preference, option.grows, cost, price)
    return (option.over_limit, preference, cost, price, option.grows)


def start(cycle: CycleState, job: Job, option: Option, others: list[Option] | None = None) -> None:
    """`others` are the options that were not chosen. None means that the job starts on capacity held for it."""
    (candidate, assignment, over_limit), pool = option, option.candidate.pool
    assignment = topology.in_rank_order(candidate.gang.sizes, assignment)
    need = messages.need(job.demand, pool.gpu_type)
    message = f"Starting in {pool.name} with {need}."
    nodes = tuple(node.name for node in assignment)
    if option.grows:
        message = f"Waiting for {counted(new_nodes(assignment), 'new node')} in {pool.name}, for {need}."
        nodes = ("",) * len(assignment)
    end = cycle.latest_end(job, pool, State.SCALING if option.grows else State.STARTING, cycle.now)
    yields_to = yielding.owners_of_room(cycle, job, candidate, assignment, end, over_limit=over_limit)
    cycle.plan.starts.append(
        Start(
            job=job,
            pool=pool,
            gang=candidate.gang,
            nodes=nodes,
            zone=zone_of(assignment),
            scaling=option.grows,
            message=message,
            notes=notes(cycle, job, option, others),
            charged_gpus=fair_use.charged_gpus(candidate.gang, pool),
            over_limit=over_limit,
            yields_to=yields_to,
            warnings=warnings(candidate, over_limit=over_limit, reserved=bool(yields_to)),
        )
    )
    cycle.admit(job, candidate, assignment, over_limit=over_limit, yields_to=yields_to)


def warnings(candidate: Candidate, *, over_limit: bool, reserved: bool = False) -> list[str]:
    """What the job's owner may not expect of an attempt in this pool."""
    reason = Yield.of(over_limit=over_limit, no_gpus=candidate.takes_spare_room, reserved=reserved)
    charge = messages.extra_charge(candidate.gang, candidate.pool, candidate.charged_gpus)
    return [sentence for sentence in (charge, reason.note if reason else "") if sentence]


def notes(cycle: CycleState, job: Job, chosen: Option | None, others: list[Option] | None) -> list[Note]:
    candidates = {candidate.pool_state: candidate for candidate in cycle.candidates(job)}
    runners_up = {option.candidate.pool_state: option for option in others or ()}
    found = []
    for pool_state in cycle.pool_states.values():
        if not eligibility.may_see(job.team, pool_state.pool):
            continue
        is_chosen = chosen is not None and pool_state is chosen.candidate.pool_state
        if objection := eligibility.objection(job.team, job.demand, pool_state.pool):
            message = objection.message
        elif chosen and is_chosen:
            message = _why_chosen(chosen, others)
        elif chosen and others is None:
            message = f"Capacity was held for the job in {chosen.candidate.pool.name}."
        elif chosen and pool_state in runners_up:
            message = _why_not_chosen(runners_up[pool_state], chosen)
        else:
            message = reasons.obstacle(cycle, job, candidates[pool_state])[1]
        found.append(Note(pool=pool_state.pool.name, chosen=is_chosen, message=message))
    return sorted(found, key=lambda note: not note["chosen"])


def _option(cycle: CycleState, job: Job, candidate: Candidate, to_yield: bool) -> Option | None:
    if candidate.pool_state.is_too_full(candidate.gang):
        return None
    for state in (State.STARTING, State.SCALING):
        end, grow = cycle.latest_end(job, candidate.pool, state, cycle.now), state == State.SCALING
        over_limit = bool(blocking(cycle.charges(job, candidate), end, to_yield))
        if over_limit and not (to_yield and _may_pass_limit(cycle, job, candidate, end, grow)):
            return None
        if assignment := candidate.pool_state.fit(candidate.gang, end, grow=grow, yielding=to_yield):
            return Option(candidate, topology.tightest(candidate, assignment, end, yielding=to_yield), over_limit)
    return None


def _may_pass_limit(cycle: CycleState, job: Job, candidate: Candidate, end: float, grow: bool) -> bool:
    return (
        candidate.charged_gpus > candidate.gang.gpus
        and not blocking(cycle.charges(job, candidate, over_limit=True), end, yielding=True)
        and (not grow or yielding.may_grow_over_limit(cycle, job, candidate))
    )


def _why_chosen(option: Option, others: list[Option] | None) -> str:
    nodes = f"with {counted(new_nodes(option.assignment), 'new node')}" if option.grows else "on ready nodes"
    price = f", at {messages.price(option.candidate.pool)}" if option.candidate.charged_gpus else ""
    if others is None:
        return f"Capacity was held for the job here, {nodes}{price}."
    return f"The {'best' if others else 'only'} pool that can take the job now, {nodes}{price}."


def _why_not_chosen(option: Option, chosen: Option) -> str:
    pool, best = option.candidate.pool, chosen.candidate.pool
    has_gpus = option.candidate.gang.gpus > 0
    if option.over_limit and not chosen.over_limit:
        return "There the job would be charged for more than its team's limit leaves."
    if option.candidate.rank[0] != chosen.candidate.rank[0]:
        return (
            f"The job prefers {best.gpu_type} to {pool.gpu_type}." if has_gpus else "It has GPUs; the job needs none."
        )
    if option.grows and not chosen.grows and (pool.price == best.price or not has_gpus):
        return f"It would need new nodes, and {best.name} has ready ones."
    if option.candidate.charged_gpus > chosen.candidate.charged_gpus:
        here, there = (counted(each.candidate.charged_gpus, "GPU") for each in (option, chosen))
        return f"The job would be charged for {here} at {messages.price(pool)}, and in {best.name} for {there}."
    if pool.price != best.price and not option.candidate.charged_gpus:
        return f"The job pays for no GPU, so it runs on the cheaper nodes of {best.name}."
    if pool.price != best.price:
        return f"It costs {messages.price(pool)}, and {best.name} {messages.price(best)}."
    return f"It is no better than {best.name}."
