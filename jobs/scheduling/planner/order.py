"""Whose turn it is."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator

from jobs.scheduling.planner.board import Board, Offer
from jobs.scheduling.planner.model import Job, Team

_WITHIN_GUARANTEE, _UNDER_GUARANTEE, _BORROWING = range(3)


def turns(board: Board, jobs: Iterable[Job]) -> Iterator[Job]:
    """Within a team: priority, then age. A team's standing is taken again after each of its turns."""
    lines: dict[Team, list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (-job.priority, job.created_at, job.id), reverse=True):
        lines[job.team].append(job)
    heap = [(_standing(board, line[-1]), team) for team, line in lines.items()]
    heapq.heapify(heap)
    while heap:
        _, team = heapq.heappop(heap)
        line = lines[team]
        yield line.pop()
        if line:
            heapq.heappush(heap, (_standing(board, line[-1]), team))


def _standing(board: Board, job: Job) -> tuple[int, float, float, str]:
    by_gpu_type = {offer.pool.gpu_type: offer for offer in board.offers(job) if offer.gang.gpus}
    claims = [_claim(board, job, offer) for offer in by_gpu_type.values()]
    # A job that needs no GPU takes none from anyone.
    tier, use = min(claims, default=(_UNDER_GUARANTEE, 0))
    return tier, use, job.created_at, job.id


def _claim(board: Board, job: Job, offer: Offer) -> tuple[int, float]:
    team, gpu_type = job.team, offer.pool.gpu_type or ""
    quota, kept = team.quotas[gpu_type], board.limits.kept[team, gpu_type]
    # Each GPU in hand counts as an hour more, so that teams take turns within one pass too.
    use = (quota.recent_use + kept) / max(quota.guarantee, 1)
    if board.is_entitled(job, offer):
        return _WITHIN_GUARANTEE, use
    return (_UNDER_GUARANTEE if kept < quota.guarantee else _BORROWING), use
