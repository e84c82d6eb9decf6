"""Keeps a job away from the nodes whose faults have stopped it. Other jobs may still use them."""

from collections.abc import Iterator
from contextlib import contextmanager

from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import Job
from jobs.scheduling.planner.occupancy import ALREADY
from jobs.scheduling.planner.pool_state import NodeState, first_fit

_HOLDER = "avoided"  # in place of a job's id


def avoided_nodes(cycle: CycleState, job: Job) -> list[NodeState]:
    """None if the job could not run without them: it then takes its chance, and does not wait for ever."""
    if not job.avoided_nodes:
        return []
    pools = cycle.pool_states
    nodes = [pools[pk].usable[name] for pk, name in job.avoided_nodes if pk in pools and name in pools[pk].usable]
    can_do_without = any(_fits_without(job, candidate, nodes) for candidate in cycle.available_candidates(job))
    return nodes if can_do_without else []


@contextmanager
def avoiding(cycle: CycleState, job: Job) -> Iterator[None]:
    """Within it, the job's avoided nodes look full to every search."""
    nodes = avoided_nodes(cycle, job)
    for node in nodes:
        node.add_hold(_HOLDER, ALREADY, node.total)
    _clear_search_caches(cycle, nodes)
    yield
    for node in nodes:
        node.remove_hold(_HOLDER)
    _clear_search_caches(cycle, nodes)


def _fits_without(job: Job, candidate: Candidate, avoided: list[NodeState]) -> bool:
    sizes = candidate.gang.sizes
    grow = (candidate.pool.id, job.id) not in job.team.refusals  # or its autoscaler has declined
    return any(
        first_fit(sizes, ((node, node.total) for node in group if node not in avoided))
        for group in candidate.pool_state.node_groups(candidate.gang, grow=grow)
    )


def _clear_search_caches(cycle: CycleState, changed: list[NodeState]) -> None:
    cycle.note_change()
    for pool_state in cycle.pool_states.values() if changed else ():
        pool_state.clear_search_cache()
