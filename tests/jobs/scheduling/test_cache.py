"""What the scheduler keeps between passes equals a fresh read, whoever writes and however."""

import os
import random
from contextlib import suppress
from datetime import timedelta

import pytest
from django.apps import apps
from django.db import DataError, IntegrityError, connection, models, transaction
from django.db.models import F, Value
from django.db.models.functions import Coalesce, Concat
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs import lifecycle
from jobs.models import (
    Attempt,
    Cluster,
    Hold,
    IdleFlag,
    InputChange,
    Job,
    Node,
    NodeFault,
    Pool,
    Refusal,
    Replica,
    Sweep,
    TeamAccess,
    Volume,
    VolumeClaim,
)
from jobs.scheduling.cache import Cache
from jobs.scheduling.passes import run_pass
from jobs.scheduling.planner.planning import plan
from quotas.models import Allocation, Quota, Team
from slipway.states import Cause
from tests.factories import gpu_type, make_node, make_pool, make_refusal
from tests.jobs.scheduling.rows import attempt_of, finish, submit
from tests.jobs.scheduling.test_concurrency import together
from tests.jobs.scheduling.values import decisions, plain

SEEDS = range(int(os.environ.get("SLIPWAY_HISTORIES", "3")))
HOUR = timedelta(hours=1)


def contents(cache):
    snapshot = cache.snapshot()
    parts = [snapshot.pools, snapshot.jobs, snapshot.attempts, snapshot.holds, cache.teams, cache.reasons]
    return plain([*parts, cache.awaiting_dependencies])


def check(cache, *, and_the_plan=False):
    cache.refresh(timezone.now())
    fresh = Cache.fresh(cache.read_at)
    assert contents(cache) == contents(fresh)
    if and_the_plan:
        assert decisions(plan(cache.snapshot(), cache.memo)) == decisions(plan(fresh.snapshot()))


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


class History:
    """Each `do_` method is something that a user, a process or an admin with psql might do."""

    def __init__(self, seed, teams):
        self.random, self.teams, self.cache, self.now = random.Random(seed), teams, Cache(), timezone.now()
        self.sweep = Sweep.objects.create(team=teams[0], owner=teams[0].memberships.get().user, max_parallel=2)

    def step(self):
        acts = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.random.choice(acts + [self.do_submit, self.do_pass] * 4)()

    def one(self, rows):
        """As a queryset, which may be empty. Jobs' ids are random, so they do not give the order."""
        ids = list(rows.order_by("created_at" if rows.model is Job else "pk").values_list("pk", flat=True))
        return rows.model.objects.filter(pk=self.random.choice(ids)) if ids else rows.none()

    def attempts(self):
        return self.one(Attempt.objects.filter(ended_at=None))

    def do_submit(self):
        self.now += timedelta(seconds=1)
        size, sweep = self.random.choice([(1, 1), (1, 4), (2, 4)]), self.random.choice([None, self.sweep])
        job = submit(self.random.choice(self.teams), *size, sweep=sweep, max_runtime=self.random.choice([None, "1h"]))
        Job.objects.filter(pk=job.pk).update(created_at=self.now)

    def do_pass(self):
        run_pass(self.cache)

    def do_pass_in_another_process(self):
        run_pass()

    def do_and_restore(self):
        with transaction.atomic():
            self.step()
            run_pass(self.cache)
            transaction.set_rollback(True)

    def do_wait(self):
        self.now += self.random.choice([HOUR / 60, HOUR, 25 * HOUR, -HOUR])
        Cluster.objects.update(seen_at=self.now + HOUR)

    def do_run(self):
        for attempt in self.attempts():
            lifecycle.mark_running(attempt)

    def do_release(self):
        for attempt in self.attempts():
            lifecycle.stop(attempt, Cause.EVICTED, "Evicted.")
            lifecycle.release(attempt)

    def do_finish(self):
        for attempt in self.attempts():
            finish(attempt.job)

    def do_cancel_or_resize(self):
        for job in self.one(Job.objects.unfinished()):
            self.random.choice([lifecycle.cancel, lambda job, by: lifecycle.request_resize(job, 2, by)])(job, job.owner)

    def do_fault(self):
        for attempt in self.attempts():
            node = attempt.replicas.first().node
            NodeFault.objects.get_or_create(attempt=attempt, node=node, pool=attempt.pool, defaults={"at": self.now})
            finish(attempt.job, Cause.NODE_FAULT)

    def do_flag_as_idle(self):
        for attempt in self.attempts():
            flag = {"since": self.now, "yields_until": self.now + HOUR / 2}
            IdleFlag.objects.update_or_create(attempt=attempt, defaults=flag)

    def do_refuse(self):
        for attempt in self.attempts():
            Refusal.objects.filter(job=attempt.job).delete()
            make_refusal(attempt.job)
            finish(attempt.job, Cause.PREEMPTED)

    def do_change_a_node(self):
        change = self.random.choice([{"ready": ~F("ready")}, {"cpu": F("cpu") - 9000}, {"zone": "b"}])
        self.one(Node.objects.all()).update(**change)

    def do_add_a_node(self):
        make_node(self.one(Pool.objects.all()).get(), f"node-{self.random.random()}")

    def do_delete(self):
        self.one(self.random.choice([Node, Hold, IdleFlag, NodeFault, Refusal, TeamAccess]).objects.all()).delete()

    def do_change_a_team(self):
        self.one(Quota.objects.all()).update(guarantee=0, limit=4, raised_limit=16, raised_until=self.now + HOUR)
        self.one(Team.objects.all()).update(monthly_budget=self.random.choice([None, 0]))

    def do_change_a_cluster(self):
        cluster = self.one(Cluster.objects.all())
        TeamAccess.objects.get_or_create(cluster=cluster.get(), team=self.random.choice(self.teams))
        cluster.update(**self.random.choice([{"name": f"c{self.random.random()}"}, {"draining": ~F("draining")}]))

    def do_use_psql(self):
        statements = [
            "SET CONSTRAINTS ALL IMMEDIATE; TRUNCATE jobs_hold; SET CONSTRAINTS ALL DEFERRED",
            "DELETE FROM jobs_inputchange",
            "UPDATE jobs_sweep SET max_parallel = 4 - max_parallel / 2",
            "UPDATE jobs_job SET awaits_dependencies = NOT awaits_dependencies WHERE state = 'queued' AND gpus = 1",
            "SET session_replication_role = replica; UPDATE jobs_node SET gpus = 3; RESET session_replication_role",
        ]
        sql(self.random.choice(statements))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_cache_equals_a_fresh_read_and_gives_the_same_plan(seed, vision, speech, cloud, monkeypatch):
    make_pool(nodes=2)
    history = History(seed, [vision, speech])
    monkeypatch.setattr(timezone, "now", lambda: history.now)
    for _ in range(40):
        for _ in range(history.random.randint(1, 3)):
            history.step()
        check(history.cache, and_the_plan=True)


def other_value(field):
    """An expression that changes the column in as many rows as it can."""
    column, now = F(field.attname), timezone.now()
    if field.is_relation:
        return field.related_model.objects.order_by("pk").values_list("pk", flat=True).last()
    if field.choices:
        return field.choices[1][0]
    if isinstance(field, models.JSONField):
        demand = {"roles": [["worker", 1, 2, None, None]]}
        return {"demand": demand, "nodes": ["x"], "yields_to": ["x"], "domains": {"rack": "x"}}.get(field.name, column)
    for kind, value in {
        models.BooleanField: ~column,
        models.DateTimeField: Coalesce(column - 48 * HOUR, now + HOUR),
        models.DurationField: Coalesce(column + HOUR, HOUR),
        models.IntegerField | models.DecimalField: Coalesce(column + 1, 0, output_field=field),
        models.CharField | models.TextField: Concat(column, Value("x"), output_field=field),
    }.items():
        if isinstance(field, kind):
            return value
    return column


def test_a_change_to_any_column_of_a_table_that_is_read_is_seen(vision, speech, cloud):
    pool = make_pool(nodes=3, profile={"topology": [{"name": "rack", "label": "rack"}]})
    sweep = Sweep.objects.create(team=vision, owner=vision.memberships.get().user, max_parallel=9)
    running, *_ = [submit(vision, sweep=sweep, max_runtime="1h") for _ in range(5)]
    run_pass()
    attempt, soon = attempt_of(running), timezone.now() + HOUR
    lifecycle.mark_running(attempt)
    submit(speech, 3, 4, placement={"clusters": ["onprem"]})
    run_pass()
    make_refusal(running)
    gpu_type("h100")
    IdleFlag.objects.create(attempt=attempt, since=soon, yields_until=soon)
    NodeFault.objects.create(attempt=attempt, pool=cloud, node="gone")
    TeamAccess.objects.create(cluster=cloud.cluster, team=vision)
    VolumeClaim.objects.create(volume=Volume.objects.create(name="a"), cluster=cloud.cluster, team=vision)
    Volume.objects.create(name="b")
    Quota.objects.update(raised_guarantee=20, raised_limit=20, raised_until=soon)
    assert pool.holds.exists()

    with CaptureQueriesContext(connection) as queries:
        Cache.fresh(timezone.now())
    read = [model for model in apps.get_models() if any(model._meta.db_table in query["sql"] for query in queries)]
    assert {Job, Attempt, Replica, Allocation, Node, Quota} <= set(read)
    cache = Cache()
    for model in (model for model in read if model not in (Pool, Volume)):  # pools are read each time
        assert model.objects.exists(), model
        for field in model._meta.concrete_fields:
            if field.primary_key or field.name in ("kubeconfig", "masks", "log_pending"):  # or encrypted
                continue
            before = list(model.objects.only(field.name))
            cache.refresh(timezone.now())
            with suppress(IntegrityError, DataError), transaction.atomic():
                model.objects.update(**{field.attname: other_value(field)})
            cache.refresh(now := timezone.now())
            assert contents(cache) == contents(Cache.fresh(now)), field
            model.objects.bulk_update(before, [field.name])


@pytest.mark.django_db(transaction=True)
def test_a_change_that_commits_after_a_later_one_is_seen(vision, onprem):
    def refresh():
        with transaction.atomic():
            check(cache)

    cache = Cache()
    refresh()
    with transaction.atomic():
        early = submit(vision)
        (late,) = together(lambda: submit(vision))
        together(refresh)
        assert set(cache.snapshot().jobs) == {late.pk}
    refresh()
    assert set(cache.snapshot().jobs) == {early.pk, late.pk}


def test_only_what_has_changed_is_read_again(vision, onprem):
    cache, (first, second) = Cache(), (submit(vision, 1, 1) for _ in range(2))
    run_pass(cache)
    run_pass(cache)
    before = cache.snapshot()
    Replica.objects.update(log_bytes=100)
    Attempt.objects.update(next_check_at=timezone.now())
    assert InputChange.objects.get().kind == "mark"
    lifecycle.mark_running(attempt_of(second))
    run_pass(cache)
    after = cache.snapshot()
    assert [attempt.job.id for attempt in after.attempts if attempt in before.attempts] == [first.pk]
    assert after.pools[0].nodes is before.pools[0].nodes
