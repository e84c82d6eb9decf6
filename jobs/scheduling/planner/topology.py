"""Keeps a gang's replicas close to each other in the network.

A pool has levels, widest first, such as block and rack. A gang that starts on free nodes takes the narrowest level at
which one domain holds it, and there the fullest such domain. Inside it, the gang fills the roomiest smaller domains
first and fits the last one tightly, so that it spans few of them and leaves large ones whole.

A domain that a job requires is not chosen here: every search gets only that level's domains from `PoolState`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from jobs.scheduling.planner.demand import Size
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.pool_state import Assignment, NodeState, first_fit


def tightest(candidate: Candidate, found: Assignment, end: float, *, yielding: bool) -> Assignment:
    """The closest nodes that are free until `end`. `found` is an assignment that fits, and stays if none is better."""
    pool_state, sizes, levels = candidate.pool_state, candidate.gang.sizes, candidate.pool.levels
    if len(set(found)) == 1 or not all(node.name for node in found) or not any(map(pool_state.domains, levels)):
        return found
    free = {node: node.free_until(end, yielding) for node in pool_state.usable.values()}
    room = {node: _room(sizes[0], amount) for node, amount in free.items()}
    needed = sizes.count(sizes[0])
    groups = [pool_state.domains(level) for level in reversed(levels)] + [list(pool_state.zones.values())]
    for domains in groups:
        for nodes in sorted(domains, key=lambda nodes: sum(map(room.__getitem__, nodes))):
            if sum(map(room.__getitem__, nodes)) >= needed:
                assignment = first_fit(sizes, ((node, free[node]) for node in _fill_order(nodes, room, needed)))
                if assignment and is_within(candidate, set(assignment)):
                    return assignment
    return found


def in_rank_order(sizes: Sequence[Size], assignment: Assignment) -> Assignment:
    """Equal replicas swap nodes so that consecutive ranks share a node, and then a domain."""
    if not any(node.domains for node in assignment):
        return assignment
    ordered: Assignment = []
    for _, pairs in groupby(zip(sizes, assignment, strict=True), key=itemgetter(0)):
        ordered += sorted((node for _, node in pairs), key=lambda node: (node.domains, node.name))
    return ordered


def is_within(candidate: Candidate, nodes: set[NodeState]) -> bool:
    """Whether the nodes share a domain, if the gang requires one."""
    level = candidate.gang.within
    return not level or any(nodes.issubset(domain) for domain in candidate.pool_state.domains(level))


def _room(size: Size, free: Size) -> int:
    """How many replicas of this size fit."""
    return max(min((has // needs for has, needs in zip(free, size, strict=True) if needs), default=1), 0)


def _fill_order(
    nodes: Sequence[NodeState], room: Mapping[NodeState, int], needed: int, depth: int = 0
) -> Iterator[NodeState]:
    """All of `nodes`, starting with those that should take the `needed` replicas."""
    if len(nodes) == 1:
        yield nodes[0]
        return
    parts: dict[str | NodeState, list[NodeState]] = defaultdict(list)
    for node in nodes:
        parts[node.domains[depth] if depth < len(node.domains) else node].append(node)
    left = sorted(((sum(map(room.__getitem__, part)), part) for part in parts.values()), key=itemgetter(0))
    while left:
        is_last = 0 < needed <= left[-1][0]
        has, part = left.pop(next(index for index, (has, _) in enumerate(left) if has >= needed) if is_last else -1)
        yield from _fill_order(part, room, needed, depth + 1)
        needed -= has
