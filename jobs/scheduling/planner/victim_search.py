"""Chooses the cheapest set of attempts to stop so that a gang fits. `preemption` says which attempts may be stopped.

The search is greedy, one replica at a time, so it can miss a cheaper set.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.demand import Size
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.model import NEVER, Job, Team
from jobs.scheduling.planner.occupancy import AttemptUsage, Capacity
from jobs.scheduling.planner.pool_state import Assignment, NodeState, new_nodes
from slipway.states import State, Yield


class Cost(NamedTuple):
    """What a set of victims costs. The fields are compared in order."""

    below_guarantee: int  # GPUs that other teams lose beyond those that they had borrowed
    lost_work: float  # GPU-seconds
    yielded_work: float  # the same, of attempts that yield
    gpus: int


_FREE = Cost(0, 0, 0, 0)


class PreemptionPlan(NamedTuple):
    cost: Cost
    candidate: Candidate
    assignment: Assignment
    victims: list[AttemptUsage]


@dataclass(frozen=True)
class VictimSearch:
    cycle: CycleState
    job: Job
    candidate: Candidate
    preemptible: Collection[AttemptUsage]
    stopping_anyway: Collection[AttemptUsage] = ()  # their capacity counts as free, at no cost
    yielding_nodes: Collection[AttemptUsage] = ()  # these may be stopped for their nodes, and go first
    yielding_quota: Collection[AttemptUsage] = ()  # the same, for their quota

    def run(self, *, grow: bool) -> PreemptionPlan | None:
        groups = self.candidate.pool_state.node_groups(self.candidate.gang, grow=grow)
        useful = self._useful_nodes()
        found = [self._plan_for(list(filter(useful.__contains__, group))) for group in groups]
        return min(filter(None, found), key=lambda found: (found.cost, new_nodes(found.assignment)), default=None)

    def _useful_nodes(self) -> set[Capacity]:
        """Those with enough free GPUs for a replica, or with an attempt that may go. In a full pool they are few."""
        pool_state = self.candidate.pool_state
        may_go = chain(pool_state.ending, self.preemptible, self.stopping_anyway, self.yielding_nodes)
        return {
            *pool_state.with_free_gpus(min(size.gpus for size in self.candidate.gang.sizes)),
            *chain.from_iterable(usage.capacities for usage in may_go),
        }

    def _plan_for(self, nodes: Sequence[NodeState]) -> PreemptionPlan | None:
        victims: list[AttemptUsage] = []
        assignment = self._assign(nodes, victims)
        if assignment is None:
            return None
        for limit, amount in self.cycle.charges(self.job, self.candidate):
            if (more := self._victims_to_free(limit, amount, victims)) is None:
                return None
            victims += more
        victims = self._only_needed(self.cycle.needs(self.job, self.candidate, assignment), victims, [])
        victims.sort(key=lambda usage: (self._yields(usage), usage.gpus))
        return PreemptionPlan(self._cost(victims), self.candidate, assignment, victims)

    def _assign(self, nodes: Sequence[NodeState], victims: list[AttemptUsage]) -> Assignment | None:
        """Gives each replica the node that is cheapest to free, and appends the attempts to stop to `victims`."""
        load: dict[NodeState, Size] = defaultdict(Size)
        indexes: dict[Capacity, int] = {node: index for index, node in enumerate(nodes)}
        heap: list[tuple[Cost, bool, int, int]] = []

        def push(index: int, cost: Cost | None) -> None:
            if cost is not None:
                node = nodes[index]
                heapq.heappush(heap, (cost, not node.name, node.free.gpus - load[node].gpus, index))

        def cheapest(size: Size) -> tuple[NodeState, list[AttemptUsage]] | None:
            # Exact costs are slow to compute, so a node enters the heap with a lower bound. If its exact cost is
            # higher, it goes back in with that cost.
            while heap:
                bound, _, _, index = heapq.heappop(heap)
                more = self._victims_to_free(nodes[index], load[nodes[index]].plus(size), victims)
                if more is not None:
                    if (cost := self._cost(more, victims)) <= bound:
                        return nodes[index], more
                    push(index, cost)
            return None

        assignment: Assignment = []
        for size, replicas in groupby(self.candidate.gang.sizes):
            heap.clear()
            for index, node in enumerate(nodes):
                push(index, self._cost_lower_bound(node, size, victims))
            for _ in replicas:
                if not (found := cheapest(size)):
                    return None
                node, more = found
                assignment.append(node)
                load[node] = load[node].plus(size)
                victims += more
                # Stopping a victim frees its other nodes too, so they are reconsidered.
                for capacity in {node, *(capacity for usage in more for capacity in usage.capacities)} & indexes.keys():
                    push(indexes[capacity], _FREE)
        return assignment

    def _cost_lower_bound(self, node: NodeState, need: Size, victims: list[AttemptUsage]) -> Cost | None:
        """A lower bound on the cost of freeing `need` on the node, or None if that is impossible."""
        lacking, preemptible_gpus, youngest = need.gpus - node.free.gpus, 0, NEVER
        for usage, size in node.uses.items():
            if usage.until <= self.cycle.stopped_by or usage in self.stopping_anyway or usage in victims:
                lacking -= size.gpus
            elif usage in self.yielding_nodes:
                preemptible_gpus, youngest = preemptible_gpus + size.gpus, 0
            elif usage in self.preemptible:
                preemptible_gpus += size.gpus
                youngest = min(youngest, self._age(usage))
        if lacking <= 0:
            return _FREE
        return Cost(0, lacking * youngest, 0, lacking) if preemptible_gpus >= lacking else None

    def _victims_to_free(
        self, capacity: Capacity, need: Size, victims: list[AttemptUsage]
    ) -> list[AttemptUsage] | None:
        """The attempts to stop, in addition to `victims`, to free `need`. None if that is impossible."""
        if self._fits([(capacity, need)], victims):
            return []
        yielding = self.yielding_nodes if isinstance(capacity, NodeState) else self.yielding_quota
        stoppable = [
            usage
            for usage in capacity.uses
            if (usage in self.preemptible or usage in yielding) and usage not in victims
        ]
        stoppable.sort(key=lambda usage: usage.attempt.id if usage.attempt else 0)  # ties go to the oldest
        found = []
        # Taking the least work first can spend a team's borrowed GPUs on small attempts that free too little.
        # So the largest attempts first is tried as well.
        for order in (self._loss, lambda usage: (-capacity.uses[usage].gpus, 0))[: len(stoppable)]:
            more: list[AttemptUsage] = []
            for usage in sorted(stoppable, key=order):
                if self._may_preempt(usage, victims + more):
                    more.append(usage)
                    if self._fits([(capacity, need)], victims + more):
                        found.append(self._only_needed([(capacity, need)], more, victims))
                        break
        return min(found, key=lambda more: self._cost(more, victims), default=None)

    def _only_needed(
        self, needs: list[tuple[Capacity, Size]], chosen: list[AttemptUsage], others: list[AttemptUsage]
    ) -> list[AttemptUsage]:
        """Drops from `chosen` each victim that the job fits without, the most expensive first."""
        for usage in sorted(chosen, key=self._loss, reverse=True):
            rest = [other for other in chosen if other is not usage]
            if self._fits([need for need in needs if usage in need[0].uses], others + rest):
                chosen = rest
        return chosen

    def _fits(self, needs: list[tuple[Capacity, Size]], victims: list[AttemptUsage]) -> bool:
        gone = {*self.stopping_anyway, *victims}
        return all(capacity.free_from(self.cycle.stopped_by, gone).covers(need) for capacity, need in needs)

    def _may_preempt(self, usage: AttemptUsage, victims: list[AttemptUsage]) -> bool:
        """Another team must still be borrowing before its last victim is stopped. Its largest victim counts as last."""
        team = usage.job.team
        if team is self.job.team or self._yields(usage):
            return True
        taken = [usage.gpus, *(victim.gpus for victim in victims if victim.job.team is team)]
        return sum(taken) - max(taken) < self._borrowed_gpus(team)

    def _cost(self, more: list[AttemptUsage], victims: Sequence[AttemptUsage] = ()) -> Cost:
        below = 0
        for team in {usage.job.team for usage in more if not self._yields(usage)} - {self.job.team}:
            left = self._borrowed_gpus(team) - sum(victim.gpus for victim in victims if victim.job.team is team)
            below += max(sum(usage.gpus for usage in more if usage.job.team is team) - max(left, 0), 0)
        losses = list(map(self._loss, more))
        lost, yielded = sum(loss[0] for loss in losses), sum(loss[1] for loss in losses)
        return Cost(below, lost, yielded, sum(usage.gpus for usage in more))

    def _borrowed_gpus(self, team: Team) -> int:
        return self.cycle.limits.borrowed_gpus(team, self.candidate.pool.gpu_type)

    def _yields(self, usage: AttemptUsage) -> bool:
        return usage in self.yielding_nodes or usage in self.yielding_quota

    def _loss(self, usage: AttemptUsage) -> tuple[float, float]:
        """Its part of a cost's `lost_work` and `yielded_work`."""
        work = 0 if usage.yields == Yield.IDLE else max(usage.real_gpus, 1) * self._age(usage)
        return (0, work) if self._yields(usage) else (work, 0)

    def _age(self, usage: AttemptUsage) -> float:
        attempt = usage.attempt
        return self.cycle.now - attempt.since if attempt and attempt.state == State.RUNNING else 0
