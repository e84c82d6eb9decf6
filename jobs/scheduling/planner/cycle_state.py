"""The working state of the planner during one pass: usage, holds and the decisions made so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from jobs.scheduling.planner.decisions import Plan, Reason
from jobs.scheduling.planner.demand import Size
from jobs.scheduling.planner.memo import Candidate, JobClass, Memo
from jobs.scheduling.planner.model import LOW, NEVER, Attempt, Hold, Job, Pool, Snapshot, Team
from jobs.scheduling.planner.occupancy import ALREADY, AttemptUsage, Capacity
from jobs.scheduling.planner.pool_state import Assignment, PoolState, new_nodes, requests_by_node
from jobs.scheduling.planner.quota_limits import Charge
from slipway.states import HoldKind, State, Yield

# Added to the grace period: the portal needs time to begin a stop, and to see that the pods have ended.
STOP_MARGIN_SECONDS = 15
# An attempt that is this far past its latest end is stuck. The planner no longer expects it to free its capacity.
STUCK_AFTER_SECONDS = 120
# Room that is needed sooner than this is not lent: a job would have little time there before it had to yield.
LEND_BEYOND_SECONDS = 2 * 3600


@dataclass(frozen=True)
class ActiveHold:
    """A stored `Hold`, resolved to this pass's job, pool and nodes."""

    job: Job
    kind: HoldKind
    candidate: Candidate
    assignment: Assignment
    start_by: float
    expires_at: float = NEVER
    in_lent_room: bool = False

    def to_stored(self) -> Hold:
        pool_id, nodes = self.candidate.pool.id, tuple(node.name for node in self.assignment)
        return Hold(self.job.id, self.kind, pool_id, nodes, self.start_by, self.expires_at, self.in_lent_room)


class CycleState:
    def __init__(self, snapshot: Snapshot, plan: Plan, memo: Memo | None = None) -> None:
        self._memo = memo = memo or Memo()
        memo.rewind(snapshot)
        self.snapshot, self.now = snapshot, snapshot.now
        self.stop_time = snapshot.stop_grace + STOP_MARGIN_SECONDS
        self.stopped_by = self.now + self.stop_time  # when an attempt that is stopped now will have ended
        self.plan = plan
        self.limits, self.pool_states = memo.limits, memo.pool_states
        self.usages = memo.usages  # by job id
        self.version = 0  # rises with each change that could let a job fare differently
        self.closed: set[int] = set()  # the `pools_key` of classes that are known to find nothing, until a pool changes
        self.low_priority_usages: dict[Team, list[AttemptUsage]] = {}
        self.idle_usages: dict[Team, list[AttemptUsage]] = {}
        self.usages_yielding_to: dict[str, list[AttemptUsage]] = {}  # by the id of the job in whose room they run
        self.awaiting_minimum_runtime: dict[str, Pool] = {}  # by the id of a job that will then reclaim its guarantee
        self.failed_in_lent_room: set[tuple[object, ...]] = set()  # searches for victims that are not repeated
        self.preemption_plans = 0  # how many jobs have preempted others in this pass
        self.holds: dict[str, ActiveHold] = {}  # by job id
        self.reservations: dict[PoolState, ActiveHold] = {}  # at most one per pool
        self.recoveries: dict[str, ActiveHold] = {}  # by job id
        for attempt in snapshot.attempts:
            self._index(self.usages.get(attempt.job.id) or self._add_attempt(attempt))
        self.pending = [job for job in snapshot.jobs.values() if job.queued or job.wanted_workers]
        self.waiting: list[Job] = []  # the queued jobs that did not start, in the order in which they were considered
        # The ids of the jobs that have been admitted, or have had a hold, a refusal or attempts that yield to them.
        refused = (pk for team in {job.team for job in self.pending} for _, pk in team.refusals if pk)
        admitted = (job.id for job in self.pending if job.id in self.usages)
        self.singled_out = {*self.usages_yielding_to, *refused, *admitted}
        for pool_state in self.pool_states.values():
            pool_state.build_index()

    # Queries

    def class_of(self, job: Job) -> JobClass:
        return self._memo.classes.get(job) or self._memo.classify(job)

    def candidates(self, job: Job) -> list[Candidate]:
        """The pools that could run the job if they were empty, best first."""
        return self.class_of(job).candidates

    def available_candidates(self, job: Job) -> list[Candidate]:
        """The candidates that no blocker rules out now. Free capacity and quota are not checked."""
        if self.job_blocker(job):
            return []
        if not (job.team.spent_budgets or job.team.refusals):
            return self.class_of(job).accepting
        return [candidate for candidate in self.candidates(job) if not self.pool_blocker(job, candidate)]

    def job_blocker(self, job: Job) -> tuple[Reason, str] | None:
        """Why the job may not start in any pool now."""
        if job.team.paused:
            return Reason.TEAM_PAUSED, f"An admin has paused {job.team.slug}: no new attempt starts."
        if None in job.team.spent_budgets:
            return Reason.BUDGET, job.team.spent_budgets[None]
        if job.not_before > self.now:
            return Reason.BACKING_OFF, "Its last attempt ended early, so it waits a short time before the next one."
        return None

    def pool_blocker(self, job: Job, candidate: Candidate) -> tuple[Reason, str] | None:
        """Why the job may not start in this pool now."""
        pool = candidate.pool
        if candidate.charged_gpus and pool.gpu_type in job.team.spent_budgets:
            return Reason.BUDGET, job.team.spent_budgets[pool.gpu_type]
        if not pool.cluster.accepts_jobs:
            why = "is being drained" if pool.cluster.draining else "cannot be reached"
            return Reason.NO_CLUSTER, f"Cluster {pool.cluster.name} {why}."
        if message := self.refusal(job, candidate):
            return Reason.REFUSED, message
        return None

    def refusal(self, job: Job, candidate: Candidate) -> str:
        """What the pool answered, if the job has to avoid it."""
        refusals, pool = job.team.refusals, candidate.pool
        if not refusals or not (found := refusals.get((pool.id, None)) or refusals.get((pool.id, job.id))):
            return ""
        end = self.latest_end(job, pool, State.STARTING, self.now)
        gang = candidate.gang
        fits_ready_nodes = found.scale_up_only and candidate.pool_state.pack(gang.sizes, end, [], within=gang.within)
        return "" if fits_ready_nodes else found.message

    def charges(self, job: Job, candidate: Candidate, *, over_limit: bool = False) -> list[Charge]:
        """Above a limit, only the GPUs that the job asks for count against it. The rest are borrowed."""
        gpus = candidate.gang.gpus if over_limit else candidate.charged_gpus
        return self.limits.charges(job, candidate.pool.gpu_type, gpus)

    def may_claim(self, job: Job, candidate: Candidate) -> bool:
        """Whether the job may preempt or reserve in this pool. If not, it takes only what is free."""
        return not job.was_idle and not candidate.takes_spare_room

    def within_guarantee(self, job: Job, candidate: Candidate) -> bool:
        within = self.limits.within_guarantee(job.team, candidate.pool.gpu_type, candidate.charged_gpus)
        return within and self.may_claim(job, candidate)

    def is_far_off(self, time: float) -> bool:
        return time > self.now + LEND_BEYOND_SECONDS

    def is_open(self, hold: ActiveHold) -> bool:
        """Whether its room is lent to jobs that will yield."""
        return hold.kind == HoldKind.RESERVATION and self.is_far_off(hold.start_by)

    def latest_end(self, job: Job, pool: Pool, state: State, since: float) -> float:
        """When an attempt that entered `state` at `since` will have ended, if every step runs to its deadline."""
        left = self.stop_time
        if state != State.STOPPING:
            left += job.max_runtime
        if state in (State.SCALING, State.STARTING):
            left += pool.cluster.start_deadline
        if state == State.SCALING:
            left += pool.scale_deadline
        return since + left

    # Changes

    def note_change(self) -> None:
        self.version += 1
        self.closed.clear()

    def admit(
        self, job: Job, candidate: Candidate, assignment: Assignment, *, over_limit: bool, yields_to: Sequence[str]
    ) -> None:
        pool, gpus = candidate.pool, candidate.gang.gpus
        until = self.latest_end(job, pool, State.SCALING if new_nodes(assignment) else State.STARTING, self.now)
        usage = AttemptUsage(job, pool, pool.gpu_type, gpus if over_limit else candidate.charged_gpus, gpus, until)
        self._charge(usage)
        self._index(usage)
        usage.yields = _why_it_yields(usage, over_limit, yields_to)
        self._add_yielding(usage, over_limit, yields_to)
        self.singled_out.update((job.id, *yields_to))
        self.note_change()
        candidate.pool_state.place(usage, requests_by_node(candidate.gang.sizes, assignment))

    def mark_stopping(self, usage: AttemptUsage) -> None:
        usage.stopping, usage.until = True, min(usage.until, self.stopped_by)
        usage.valid_until = ALREADY
        self.note_change()
        self.limits.active_gpus[usage.job.team, usage.gpu_type] -= usage.gpus
        self.pool_states[usage.pool.id].ending.append(usage)
        self.pool_states[usage.pool.id].clear_search_cache()
        for capacity in usage.capacities:
            capacity.clear_caches()

    def add_hold(self, hold: ActiveHold) -> None:
        job, candidate = hold.job, hold.candidate
        # If its start is unknown, any backfilled job might delay it, so the hold applies from now.
        since = self.now if hold.start_by == NEVER else hold.start_by
        for capacity, size in self.needs(job, candidate, hold.assignment):
            capacity.add_hold(job.id, since, size, is_open=self.is_open(hold))
        self.holds[job.id] = hold
        self.singled_out.add(job.id)
        self.note_change()
        if hold.kind == HoldKind.RESERVATION:
            self.reservations[candidate.pool_state] = hold
        elif hold.kind == HoldKind.RECOVERY:
            self.recoveries[job.id] = hold
        else:
            self.limits.incoming_gpus[job.team, candidate.pool.gpu_type] += candidate.charged_gpus

    def remove_hold(self, hold: ActiveHold) -> None:
        job, candidate = hold.job, hold.candidate
        for capacity, _ in self.needs(job, candidate, hold.assignment):
            capacity.remove_hold(job.id)
        del self.holds[job.id]
        self.note_change()
        if hold.kind == HoldKind.RESERVATION:
            del self.reservations[candidate.pool_state]
        elif hold.kind == HoldKind.RECOVERY:
            del self.recoveries[job.id]
        else:
            self.limits.incoming_gpus[job.team, candidate.pool.gpu_type] -= candidate.charged_gpus
        candidate.pool_state.clear_search_cache()

    def needs(
        self, job: Job, candidate: Candidate, assignment: Assignment, *, over_limit: bool = False
    ) -> list[tuple[Capacity, Size]]:
        """All that the job would take: a part of each assigned node, and of each quota limit."""
        nodes = requests_by_node(candidate.gang.sizes, assignment)
        return [*nodes.items(), *self.charges(job, candidate, over_limit=over_limit)]

    def _add_attempt(self, attempt: Attempt) -> AttemptUsage:
        job, pool = attempt.job, attempt.pool
        until = self.latest_end(job, pool, attempt.state, attempt.kept_until or attempt.since)
        kept_until = attempt.kept_until or ALREADY
        is_kept = kept_until > self.now
        valid_until = kept_until if is_kept else until
        if until < self.now - STUCK_AFTER_SECONDS or not pool.cluster.reachable:
            until = NEVER
        elif until <= self.now:
            until = self.now + STOP_MARGIN_SECONDS
        gpus = sum(replica.size.gpus for replica in attempt.replicas)
        counted = gpus if attempt.over_limit else max(gpus, attempt.charged_gpus)
        stopping = attempt.state == State.STOPPING and not is_kept
        usage = AttemptUsage(job, pool, attempt.gpu_type, counted, gpus, until, attempt, stopping, None, valid_until)
        if attempt.idle or is_kept:
            usage.yields = Yield.IDLE
        elif attempt.over_limit or attempt.yields_to or not gpus:
            usage.yields = _why_it_yields(usage, attempt.over_limit, attempt.yields_to)
        self._charge(usage)
        nodes = self.pool_states[pool.id].nodes
        for replica in attempt.replicas:
            if replica.node in nodes:
                nodes[replica.node].use(usage, replica.size)
            else:
                usage.valid_until = ALREADY  # the node may come
        return usage

    def _charge(self, usage: AttemptUsage) -> None:
        self.usages[usage.job.id] = usage
        for limit, amount in self.limits.charges(usage.job, usage.gpu_type, usage.gpus):
            limit.use(usage, amount)
        if not usage.stopping:
            self.limits.active_gpus[usage.job.team, usage.gpu_type] += usage.gpus

    def _index(self, usage: AttemptUsage) -> None:
        pool_state = self.pool_states[usage.pool.id]
        pool_state.usages.append(usage)
        if usage.until <= self.stopped_by:
            pool_state.ending.append(usage)
        if usage.job.priority == LOW:
            self.low_priority_usages.setdefault(usage.job.team, []).append(usage)
        if usage.yields and usage.attempt:
            self._add_yielding(usage, usage.attempt.over_limit, usage.attempt.yields_to)

    def _add_yielding(self, usage: AttemptUsage, over_limit: bool, yields_to: Sequence[str]) -> None:
        if usage.yields not in (None, Yield.RESERVED):
            self.pool_states[usage.pool.id].yielding.append(usage)
        if usage.yields == Yield.IDLE:
            self.idle_usages.setdefault(usage.job.team, []).append(usage)
        if over_limit:
            self.limits.teams_over_limit.add(usage.job.team)
        for job_id in yields_to:
            self.usages_yielding_to.setdefault(job_id, []).append(usage)


def _why_it_yields(usage: AttemptUsage, over_limit: bool, yields_to: Sequence[str]) -> Yield | None:
    no_gpus = not usage.real_gpus and usage.pool.shape.gpus > 0
    return Yield.of(over_limit=over_limit, no_gpus=no_gpus, reserved=bool(yields_to))
