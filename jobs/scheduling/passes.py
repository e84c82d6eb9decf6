"""One scheduling pass: refresh the cache, call the planner and store its decisions, in one transaction."""

from datetime import datetime

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from jobs import lifecycle
from jobs.coordination import locks, wakeups
from jobs.models import Attempt, Hold, Installation, Job, Node, Pool, Replica
from jobs.pipelines import releasing
from jobs.scheduling import conversions
from jobs.scheduling.cache import Cache
from jobs.scheduling.job_rows import StoredReason
from jobs.scheduling.planner import model
from jobs.scheduling.planner.decisions import Plan, PoolTarget
from jobs.scheduling.planner.lines import EXACT_PLACES
from jobs.scheduling.planner.planning import decide, explain
from slipway.states import State

# How many jobs beyond EXACT_PLACES get a new reason in one pass. Admissions commit in the same transaction and must
# not wait for a long queue to be rewritten, so the rest are left to the next pass, which follows at once.
MAX_EXPLANATIONS_PER_PASS = 500
# Explaining so many waits would be most of a pass, so the leader leaves it to its timed passes.
LONG_QUEUE = 200


@transaction.atomic
def run_pass(cache: Cache | None = None, *, explain_long_queue: bool = True) -> bool:
    """Without a cache, it reads everything. Returns whether each waiting job now has its current reason."""
    cache = cache or Cache()
    locks.lock_for_transaction("schedule")
    began = timezone.now()
    cache.refresh(began)
    if cache.awaiting_dependencies and releasing.release_due():
        cache.refresh(timezone.now())
    snapshot = cache.snapshot()
    cycle = decide(snapshot, cache.memo)
    if explains := explain_long_queue or len(cycle.waiting) < LONG_QUEUE:
        explain(cycle)
    updates = _changed_explanations(cycle.plan, cache.reasons)
    batch_size = MAX_EXPLANATIONS_PER_PASS + sum(explanation.place < EXACT_PLACES for explanation in updates)
    _apply(cycle.plan, updates[:batch_size], snapshot, cache)
    if cycle.plan.needs_another_pass or len(updates) > batch_size:
        wakeups.schedule()
    timing = {"scheduled_at": began, "pass_duration": timezone.now() - began}
    if not Installation.objects.filter(pk=1).update(**timing):
        Installation.objects.update_or_create(pk=1, defaults=timing)
    return explains and len(updates) <= batch_size


def _apply(decided: Plan, updates: list[lifecycle.Explanation], snapshot: model.Snapshot, cache: Cache) -> None:
    old_holds = {hold.job_id: hold for hold in snapshot.holds}
    holds = [hold for hold in decided.holds if not _same(hold, old_holds.get(hold.job_id))]
    dropped_holds = old_holds.keys() - {hold.job_id for hold in decided.holds}
    unreported = _unreported_resize_waits(decided)

    unchanged = _lock(
        snapshot,
        [
            *(start.job.id for start in decided.starts),
            *(binding.attempt.job.id for binding in decided.bindings),
            *(preemption.victim.job.id for preemption in decided.preemptions),
            *(attempt.job.id for attempt in decided.no_longer_yielding),
            *(resize.job.id for resize in decided.resizes),
            *(job.id for job, _ in decided.dropped_resizes),
            *(attempt.job_id for attempt, _, _ in unreported),
            *(hold.job_id for hold in holds),
            *(explanation.job_id for explanation in updates),
            *dropped_holds,
        ],
    )
    _resize(decided, unchanged)
    for attempt, code, message in unreported:
        lifecycle.warn_once(attempt, code, message)
    for victim, job, message in decided.preemptions:
        if job.id in unchanged:
            lifecycle.preempt(_row_stub(victim), message, idle=victim.idle)
    for settled in decided.no_longer_yielding:
        lifecycle.end_yielding(_row_stub(settled))
    for bound, nodes, zone in decided.bindings:
        lifecycle.bind(_row_stub(bound), nodes, zone)
    _admit(decided, cache.pool_rows, unchanged)
    _store_holds([hold for hold in holds if hold.job_id in unchanged], dropped_holds)
    if updates:
        lifecycle.explain(updates)
    for target in decided.pool_targets:
        _apply_pool_target(target, cache.read_at)


def _lock(snapshot: model.Snapshot, ids: list[str]) -> set[str]:
    """Locks the jobs, and returns those that nobody has cancelled or resized since they were read.

    This cannot deadlock: other code locks one job or uses the same order, and a pass locks no other row before these.
    """
    if not ids:
        return set()
    locked = Job.objects.filter(pk__in=ids).select_for_update(no_key=True).order_by("pk")
    return {
        pk
        for pk, finished_at, cancelled, wanted in locked.values_list(
            "pk", "finished_at", "cancel_requested", "wanted_workers"
        )
        if not finished_at and not cancelled and wanted == snapshot.jobs[pk].wanted_workers
    }


def _resize(decided: Plan, unchanged: set[str]) -> None:
    for job, workers, gpus in decided.resizes:
        lifecycle.apply_resize(job.id, workers, gpus)
    for job, message in decided.dropped_resizes:
        if job.id in unchanged:
            lifecycle.drop_resize(Job(pk=job.id), message)


def _unreported_resize_waits(decided: Plan) -> list[tuple[Attempt, str, str]]:
    """The reason why a resize waits is added to the timeline once per requested size and reason code."""
    if not decided.waiting_resizes:
        return []
    waiting = {
        job.id: (f"resize_{job.wanted_workers}_{code}", message) for job, message, code in decided.waiting_resizes
    }
    attempts = Attempt.objects.filter(job__in=waiting, ended_at=None, state=State.RUNNING).only("job_id", "warnings")
    return [
        (attempt, *waiting[attempt.job_id])
        for attempt in attempts
        if waiting[attempt.job_id][0] not in attempt.warnings
    ]


def _admit(decided: Plan, pools: dict[int, Pool], unchanged: set[str]) -> None:
    admissions = [
        lifecycle.Admission(
            job_id=start.job.id,
            pool=pools[start.pool.id],
            zone=start.zone,
            replicas=[
                Replica(**each) for each in conversions.replica_fields(start.gang, start.nodes, start.charged_gpus)
            ],
            scaling=start.scaling,
            message=" ".join([start.message, *start.warnings]),
            notes=[dict(note) for note in start.notes],
            over_limit=start.over_limit,
            yields_to=start.yields_to,
        )
        for start in decided.starts
        if start.job.id in unchanged
    ]
    if admissions:
        lifecycle.admit(admissions)


def _changed_explanations(decided: Plan, reasons: dict[str, StoredReason]) -> list[lifecycle.Explanation]:
    """The explanations that differ from the stored ones: exact places first, then new reason codes, then the rest."""
    updates = []
    for wait in decided.waits:
        start = conversions.to_datetime(wait.estimated_start)
        reason = (wait.code, wait.message, wait.place, start, wait.promised, wait.line)
        if reason != reasons[wait.job.id]:
            updates.append(lifecycle.Explanation(wait.job.id, *reason))
    return sorted(
        updates,
        key=lambda update: (
            update.place >= EXACT_PLACES,
            update.code == reasons[update.job_id].code,
            update.place,
        ),
    )


def _same(hold: model.Hold, old: model.Hold | None) -> bool:
    """Times are compared as they are stored, to the microsecond."""
    return (
        old is not None
        and hold[:4] == old[:4]
        and list(map(conversions.to_datetime, hold[4:6])) == list(map(conversions.to_datetime, old[4:6]))
        and hold.in_lent_room == old.in_lent_room
    )


def _store_holds(holds: list[model.Hold], dropped_holds: set[str]) -> None:
    if dropped_holds:
        Hold.objects.filter(job__in=dropped_holds).delete()
    Hold.objects.bulk_create(
        [
            Hold(
                job_id=hold.job_id,
                kind=hold.kind,
                pool_id=hold.pool_id,
                nodes=list(hold.nodes),
                start_by=conversions.to_datetime(hold.start_by),
                expires_at=conversions.to_datetime(hold.expires_at),
                in_lent_room=hold.in_lent_room,
            )
            for hold in holds
        ],
        update_conflicts=True,
        unique_fields=["job"],
        update_fields=["kind", "pool", "nodes", "start_by", "expires_at", "in_lent_room"],
    )


def _apply_pool_target(target: PoolTarget, now: datetime) -> None:
    def update(names: list[str], **fields: object) -> int:
        if not names:
            return 0
        # A watcher that has locked a node may be waiting for a job that we have locked. Skip that node to avoid a
        # deadlock; the next pass updates it.
        nodes = Node.objects.filter(pool=target.pool.id, name__in=names).select_for_update(
            no_key=True, skip_locked=True
        )
        return Node.objects.filter(pk__in=list(nodes.values_list("pk", flat=True))).update(**fields)

    update(target.emptied, empty_since=now)
    update(target.filled, empty_since=None)
    # If the scaler finds a node busy and keeps it, its idle time starts again.
    retired = update(target.retire, retiring=True, empty_since=None)
    wanted = target.wanted_nodes + len(target.retire) - retired
    if wanted > target.pool.wanted_nodes and _awaits_dry_run(target.pool.id, now):
        wanted = target.pool.wanted_nodes
    if wanted != target.pool.wanted_nodes:
        Pool.objects.filter(pk=target.pool.id).update(wanted_nodes=wanted)
    if retired or wanted != target.pool.wanted_nodes:
        wakeups.scale(target.pool.id)


def _awaits_dry_run(pool_id: int, now: datetime) -> bool:
    """No node is bought for an attempt that the cluster may yet refuse. A dry run that passes asks for another pass."""
    unproven = Attempt.objects.filter(job__finished_at=None, pool=pool_id, starting_at=None, dry_run_at=None)
    return unproven.filter(Q(released_at=None) | Q(released_at__gte=now)).exists()


def _row_stub(attempt: model.Attempt) -> Attempt:
    """A model instance with only its keys. The lifecycle reloads the row under a lock."""
    return Attempt(pk=attempt.id, job_id=attempt.job.id)
