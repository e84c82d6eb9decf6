"""The steps that need no answer from a cluster. The others are tested on real ones, in e2e/ and faults/."""

from datetime import timedelta

from django.utils import timezone

from jobs import lifecycle, upkeep
from jobs.attempts.advance import advance, advance_due
from jobs.models import Attempt, Cluster, Job, Notice, Pool
from jobs.states import Cause


def launched(attempt, ago=timedelta(0)):
    lifecycle.mark_launched(attempt)
    lifecycle.mark_running(attempt)
    Attempt.objects.update(running_at=timezone.now() - ago)
    return attempt


def test_an_unreachable_cluster_is_unknown_so_quota_stays_held(admitted, member):
    attempt = launched(admitted())
    Cluster.objects.update(seen_at=timezone.now() - timedelta(minutes=10))
    lifecycle.cancel(attempt.job, member)
    advance_due(attempt.pool.cluster_id)
    assert Attempt.objects.filter(state="stopping", released_at=None, allocation__ended_at=None).exists()

    upkeep.write_off(attempt.pool.cluster)
    advance_due(attempt.pool.cluster_id)
    job = Job.objects.get()
    assert job.state == "cancelled" and "may still be running" in job.reason_message
    assert Attempt.objects.get().allocation.ended_at


def test_an_attempt_that_was_never_launched_moves_on_from_an_unreachable_cluster(admitted):
    attempt = admitted()
    Cluster.objects.update(seen_at=None)
    advance_due(attempt.pool.cluster_id)
    job = Job.objects.get()
    assert (job.state, job.reason_code, job.disruptions) == ("queued", Cause.NOT_DELIVERED, 0)


def test_a_pool_that_misses_its_deadline_is_backed_off(admitted):
    Pool.objects.update(scaler="cluster_api", max_nodes=2, scale_deadline=timedelta(0))
    attempt = admitted(roles={"worker": {"replicas": 2, "gpus": 4}})
    advance(attempt.pk)
    assert Attempt.objects.get().cause == Cause.NOT_DELIVERED
    assert Pool.objects.get().backed_off_until > timezone.now()


def test_a_silent_job_is_flagged_and_its_owner_told_once(admitted):
    attempt = launched(admitted(), ago=timedelta(hours=1))
    advance(attempt.pk)
    advance(attempt.pk)
    assert [notice.subject for notice in Notice.objects.all()] == ["has gone silent"]
    assert Job.objects.get().state == "running"
