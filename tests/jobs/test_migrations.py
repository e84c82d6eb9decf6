"""Rows as the first release stored them, taken through the migrations that change them."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from jobs import lifecycle
from jobs.models import Attempt, Job, ScalingEvent
from quotas import usage
from quotas.models import Allocation, Charge
from tests.factories import make_allocation


@pytest.fixture
def released(db):
    """The models of the first release, on its schema. The test's transaction undoes it all."""
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # a table with checks pending cannot be altered
    call_command("migrate", "jobs", "0001", verbosity=0)
    return MigrationLoader(connection).project_state(("jobs", "0001_initial")).apps


def test_scaling_events_get_their_codes_and_keep_their_messages(released):
    codes = {
        "Resized from 2 to 1 node. Gave back a100-1.": "resized",
        "Nodes did not come in time, so the pool is not grown for a while.": "backed_off",
        "The scaler works again.": "recovered",
        "The cluster answered 500: Resized from nothing.": "error",
    }
    cluster = released.get_model("jobs", "Cluster").objects.create(name="cloud")
    pool = cluster.pools.create(name="a100", node_cpu=1, node_memory=1)
    for message in codes:
        pool.scaling_events.create(message=message)
    call_command("migrate", "jobs", verbosity=0)
    assert dict(ScalingEvent.objects.values_list("message", "code")) == codes


def test_what_was_billed_as_it_was_held_keeps_its_amount(admitted):
    active, now = admitted(), timezone.now().replace(microsecond=0)
    team, member, past = active.job.team, active.job.owner, now - timedelta(days=3)
    make_allocation(team, member, past, past + timedelta(hours=5))
    Allocation.objects.filter(attempt=active).update(started_at=now - timedelta(hours=2), price=1)
    Charge.objects.all().delete()
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    call_command("migrate", "jobs", "0018_ledger", verbosity=0)
    call_command("migrate", "jobs", verbosity=0)

    def billed():
        return usage.report([team], past.date(), now.date() + timedelta(days=1), now=now)

    assert billed() == [usage.Row(gpu_hours=20 + 4, cost=40 + 4)]
    # Its first pod was bound a while after the admission, and ended an hour ago.
    first = active.replicas.first()
    first.bound_at = now - timedelta(minutes=90)
    lifecycle.bill(Attempt.objects.get(), {first: now - timedelta(hours=1)})
    assert billed() == [usage.Row(gpu_hours=20 + 3, cost=40 + 3)]


def test_only_the_jobs_from_before_the_upgrade_are_exempt_from_expiry(admitted):
    old = admitted().job
    with connection.cursor() as cursor:
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
    call_command("migrate", "jobs", "0031_input_changes", verbosity=0)
    call_command("migrate", "jobs", verbosity=0)
    new = admitted().job
    assert dict(Job.objects.values_list("pk", "predates_expiry")) == {old.pk: True, new.pk: False}
