"""What an admin should look at, for the admin's first page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Max, Min, OuterRef, Q
from django.utils.timesince import timesince, timeuntil
from django.utils.timezone import localtime

from jobs.admin.capacity import overcommitted
from jobs.clusters.identity import duplicate_warning
from jobs.health.suspects import has_room, suspects
from jobs.models import Attempt, Cluster, Installation, Job, Node, Pool, Quarantine, Refusal, TeamAccess
from quotas.budgets import budgets_of
from quotas.ledger import quota_statuses
from quotas.models import Team
from slipway.slowdown import stretched
from slipway.states import State
from slipway.text import counted

SILENCE = stretched(timedelta(minutes=1))
LONG_WAIT = timedelta(hours=1)
LONG_STOP = timedelta(minutes=15)
_MOST_REFUSALS = 10


@dataclass(frozen=True)
class Concern:
    message: str
    page: str = ""  # below the admin's root
    urgent: bool = False


def concerns(now: datetime) -> list[Concern]:
    found = [*_processes(now), *_clusters(now), *_pools(now), *_refusals(now), *_teams(now), *_long_waits(now)]
    found += [*_quarantined_nodes(), *_nodes_past_the_cap(now), *_long_stops(now)]
    found += [Concern(text, f"quotas/quota/?gpu_type={gpu_type}") for gpu_type, text in overcommitted(now).items()]
    return sorted(found, key=lambda concern: not concern.urgent)


def _processes(now: datetime) -> Iterator[Concern]:
    installation = Installation.get()
    for name, seen_at, effect in [
        ("scheduler", installation.scheduled_at, "No job can start. Check the worker process."),
        ("worker", installation.ticked_at, "Jobs get stuck. Check the worker and beat processes, and Redis."),
        ("watcher", installation.watched_at, "Job states and logs are not updated. Check the watcher process."),
    ]:
        if seen_at is None or now - seen_at > SILENCE:
            silent = f"has had no heartbeat for {timesince(seen_at, now)}" if seen_at else "has never run"
            yield Concern(f"The {name} {silent}. {effect}", urgent=True)


def _clusters(now: datetime) -> Iterator[Concern]:
    clusters = Cluster.objects.filter(written_off_at=None).defer("kubeconfig")
    allowed = set(TeamAccess.objects.filter(allowed=True).values_list("cluster", flat=True))
    if not clusters and Attempt.objects.exists():  # a new installation is shown its steps instead
        yield Concern("No cluster is in use, so no job can run. Add one.", "jobs/cluster/add/", urgent=True)
    for cluster in clusters:
        page = f"jobs/cluster/{cluster.pk}/change/"
        if not cluster.open_to_all_teams and cluster.pk not in allowed and cluster.pools.exists():
            yield Concern(f"Cluster {cluster} is open to no team, so it takes no job.", page)
        if not cluster.seen_at and not cluster.error:
            yield Concern(f"Slipway is connecting to the cluster {cluster}.", page)
        elif not cluster.is_reachable(now):
            since = f"since {localtime(cluster.seen_at):%Y-%m-%d %H:%M %Z}" if cluster.seen_at else "yet"
            yield Concern(f"Cluster {cluster} has not been reached {since}. {cluster.error}".strip(), page, urgent=True)
        elif cluster.error:
            yield Concern(f"Cluster {cluster}: {cluster.error}", page, urgent=True)
        if duplicate := duplicate_warning(cluster):
            yield Concern(f"Cluster {duplicate}", page, urgent=True)
        if cluster.sampling_error:
            yield Concern(f"Use in cluster {cluster} was not measured. {cluster.sampling_error}", page)
        if cluster.unknown_attempts:
            count = len(cluster.unknown_attempts)
            yield Concern(f"Cluster {cluster} has unknown attempts, which are not in the database: {count}.", page)


def _pools(now: datetime) -> Iterator[Concern]:
    pools = Pool.objects.filter(cluster__written_off_at=None).select_related("cluster").defer("cluster__kubeconfig")
    for pool in pools:
        page = f"jobs/pool/{pool.pk}/change/"
        if pool.price is None:
            yield Concern(f"Pool {pool} has no price, so it takes no job.", page)
        if pool.scaler_error:
            yield Concern(f"Pool {pool} cannot be scaled: {pool.scaler_error}", page, urgent=True)
        if pool.backed_off_until and pool.backed_off_until > now:
            left = timeuntil(pool.backed_off_until + timedelta(seconds=59), now)
            yield Concern(f"Pool {pool} did not get its nodes in time, and will not be scaled up for {left}.", page)


def _quarantined_nodes() -> Iterator[Concern]:
    """One for each pool."""
    held = Quarantine.objects.in_force().filter(pool=OuterRef("pool"), node=OuterRef("name"))
    nodes = Node.objects.filter(quarantined=True, pool__cluster__written_off_at=None).order_by("pool", "name")
    by_pool = defaultdict(list)
    for node in nodes.select_related("pool__cluster").annotate(why=held.values("message")):
        by_pool[node.pool].append(node)
    for pool, (first, *others) in by_pool.items():
        if others:
            page = f"jobs/node/?health=quarantined&pool__id__exact={pool.pk}"
            yield Concern(f"Pool {pool} has {len(others) + 1} nodes in quarantine.", page)
        else:
            yield Concern(f"Node {first} of {pool} is quarantined. {first.why}", f"jobs/node/{first.pk}/change/")


def _nodes_past_the_cap(now: datetime) -> Iterator[Concern]:
    by_pool = defaultdict(list)
    for suspect in suspects(Pool.objects.filter(cluster__written_off_at=None), now):
        by_pool[suspect.node.pool].append(suspect)
    for pool, found in by_pool.items():
        if not has_room(pool):
            yield Concern(
                f"Pool {pool} is at its limit of quarantined nodes, so jobs still run on "
                f"{counted(len(found), 'bad node')}. {found[0].node}: {found[0].message}",
                f"jobs/node/?pool__id__exact={pool.pk}",
                urgent=True,
            )


def _refusals(now: datetime) -> Iterator[Concern]:
    """One for each pool and team, with the latest answer. It is urgent while a job waits because of it."""
    rows = Refusal.objects.filter(pool__cluster__written_off_at=None)
    blocking = Q(pk__in=rows.in_force(now)) & (Q(job=None) | Q(job__state=State.QUEUED))
    groups = rows.values("pool", "team", "team__slug").annotate(
        jobs=Count("job"), rows=Count("pk"), blocking=Count("pk", filter=blocking), last=Max("at")
    )
    for group in groups.order_by("-blocking", "-last")[:_MOST_REFUSALS]:
        if latest := rows.filter(pool=group["pool"], team=group["team"]).order_by("-at").first():
            jobs = counted(group["jobs"], "job") if group["jobs"] == group["rows"] else "any job"
            answer = f"{latest.message} {latest.detail}".strip()
            yield Concern(
                f"Pool {latest.pool} could not start {jobs} of {group['team__slug']}. {answer}",
                f"jobs/refusal/?pool__id__exact={group['pool']}&team__id__exact={group['team']}",
                urgent=group["blocking"] > 0,
            )


def _teams(now: datetime) -> Iterator[Concern]:
    teams = Team.objects.all()
    over = [status for status in quota_statuses(teams, now) if status.over]
    spent = [budget for budget in budgets_of(teams, now) if budget.warning]
    for finding in over + spent:
        yield Concern(finding.message, f"quotas/team/{finding.team.pk}/change/")


def _long_waits(now: datetime) -> Iterator[Concern]:
    cutoff = now - LONG_WAIT
    in_line = Job.objects.filter(state=State.QUEUED, awaits_dependencies=False).exclude(requeued_at__gt=cutoff)
    waiting = in_line.filter(created_at__lt=cutoff).exclude(attempts__ended_at__gt=cutoff)
    by_team = waiting.values_list("team", "team__slug").annotate(Count("pk"), oldest=Min("created_at"))
    for team_id, slug, count, oldest in by_team.order_by("oldest"):
        jobs = "1 job that has" if count == 1 else f"{count:,} jobs that have"
        yield Concern(
            f"{slug} has {jobs} waited over an hour. The oldest was submitted {timesince(oldest, now)} ago.",
            f"jobs/job/?state__exact=queued&team__id__exact={team_id}",
        )


def _long_stops(now: datetime) -> Iterator[Concern]:
    stuck = Attempt.objects.filter(ended_at=None, stopping_at__lt=now - LONG_STOP)
    stuck = stuck.exclude(replicas_kept_until__gt=now - LONG_STOP)
    for cluster, count in stuck.order_by().values_list("pool__cluster__name").annotate(Count("pk")):
        message = f"On {cluster}, {counted(count, 'job')} could not be stopped for 15 minutes. Their timelines say why."
        yield Concern(message, "jobs/job/?state__exact=stopping", urgent=True)
