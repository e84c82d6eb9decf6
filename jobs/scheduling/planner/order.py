"""The order in which waiting jobs are considered.

Within a team, jobs go by priority and then by age. Teams take turns, one job at a time: first those whose next job
keeps them within their guarantee, then others that are under it, then those that borrow. Within each of these tiers,
the team with the least recent use, relative to its guarantee, goes first.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import Job, Team

_WITHIN_GUARANTEE, _UNDER_GUARANTEE, _BORROWING = range(3)


def in_turn_order(cycle: CycleState, jobs: Iterable[Job]) -> Iterator[Job]:
    """Lazy: a team is ranked again after each of its jobs, so that what the caller has admitted counts."""
    queues: dict[Team, list[Job]] = defaultdict(list)
    for job in jobs:
        queues[job.team].append(job)
    heap = []
    for queue in queues.values():
        queue.sort(key=lambda job: (-job.priority, job.created_at, job.id), reverse=True)
        heap.append((*_team_rank(cycle, queue[-1]), queue[-1].created_at, queue[-1].id, queue))
    heapq.heapify(heap)
    ranked, rank = None, (0, 0.0)
    while heap:
        queue = heap[0][-1]
        yield queue.pop()
        if not queue:
            heapq.heappop(heap)
            continue
        job = queue[-1]
        if (key := (cycle.class_of(job), cycle.version)) != ranked:
            ranked, rank = key, _team_rank(cycle, job)
        heapq.heapreplace(heap, (rank[0], rank[1], job.created_at, job.id, queue))


def _team_rank(cycle: CycleState, job: Job) -> tuple[int, float]:
    candidates = cycle.class_of(job).by_gpu_type
    if len(candidates) == 1:
        return _tier_and_use(cycle, job, candidates[0])
    # A job without GPUs takes none from other teams, so it goes in the middle tier.
    return min((_tier_and_use(cycle, job, candidate) for candidate in candidates), default=(_UNDER_GUARANTEE, 0))


def _tier_and_use(cycle: CycleState, job: Job, candidate: Candidate) -> tuple[int, float]:
    team, gpu_type = job.team, candidate.pool.gpu_type or ""
    quota, active_gpus = team.quotas[gpu_type], cycle.limits.active_gpus[team, gpu_type]
    # Each GPU in use adds one GPU-hour, so that teams also alternate within a single pass.
    use = (quota.recent_use + active_gpus) / max(quota.guarantee, 1)
    if active_gpus >= quota.guarantee:
        return _BORROWING, use
    return (_WITHIN_GUARANTEE if cycle.within_guarantee(job, candidate) else _UNDER_GUARANTEE), use
