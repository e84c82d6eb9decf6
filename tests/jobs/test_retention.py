import math
from datetime import timedelta

import pytest
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from jobs import tasks
from jobs.metrics import curves, ranking
from jobs.models import Bundle, Connection, Curve, Job, LogChunk, MetricPoint, StackDump, Sweep, Template
from jobs.storage import purging
from slipway.states import Cause
from tests.jobs.api.conftest import Api, errors
from tests.jobs.api.rows import finish, queued, replica_of, running, say, start

FILES = {"train.py": "print(1)\n"}


def expire_after(days, *jobs):
    then = timezone.now() - timedelta(days=days)
    Job.objects.filter(pk__in=[job.pk for job in jobs]).update(finished_at=then)
    Bundle.objects.update(used_at=then)
    tasks.expire()


def trained(member, *losses, **keys):
    job = running(member, **keys)
    say(job, "".join(f"step={step} loss={loss}\n" for step, loss in enumerate(losses)))
    return finish(job)


def losses(job):
    return [value for _, value in curves.series(job)[0].points]


def test_expired_curves_keep_their_results_across_attempts_and_lose_the_rest(member):
    job = running(member, replicas=2)
    say(job, "".join(f"step={step} loss={loss}\n" for step, loss in enumerate([5, 6, 9, 4, 1, 3, 0.1, 99])))
    say(job, "step=0 loss=7\n", "worker-1")
    start(finish(job, Cause.PREEMPTED))
    say(job, "step=6 loss=3 acc=nan\nstep=7 loss=2.5 acc=nan\nstep=8 loss=2 acc=nan\n")
    finish(job)
    before = curves.summaries([job], ["loss"])
    for _ in range(2):
        expire_after(366, job)
        acc, loss = curves.series(job)
        assert loss.points == [(0, 5), (2, 9), (4, 1), (6, 3), (8, 2)]
        assert [step for step, _ in acc.points] == [6, 8] and math.isnan(acc.last)
        assert curves.summaries([job], ["loss"]) == before
        assert (MetricPoint.objects.count(), Curve.objects.count()) == (7, 3)


def test_a_sweep_keeps_its_curves_and_files_while_it_goes_on_and_then_its_ranking(member, client):
    jobs = [trained(member, 5, 4, 1, 2, 3, files=FILES), trained(member, 5, 4, 3, 2.5, 2)]
    waiting = queued(member)
    sweep = Sweep.objects.create(team=waiting.team, owner=member, name="A sweep", metric="loss")
    Job.objects.update(sweep=sweep)

    def rankings():
        return [
            [(entry.job, entry.value, entry.rank) for entry in ranking.rank(sweep, goal=goal, rank_by=by).entries]
            for goal in ("min", "max")
            for by in ("last", "best")
        ]

    expire_after(366, *jobs)
    finish(start(waiting))
    Sweep.objects.update(to_create=1)
    expire_after(366, *jobs)
    assert (MetricPoint.objects.count(), Bundle.objects.count()) == (10, 1)
    Sweep.objects.update(to_create=0)
    before = rankings()
    expire_after(366, *jobs)
    assert (MetricPoint.objects.count(), Bundle.objects.count()) == (5, 0)
    assert rankings() == before
    client.force_login(member)
    assert "The curves of 2 jobs have expired." in client.get(sweep.get_absolute_url()).text


def test_curves_and_files_stay_within_their_term_without_one_and_from_before_the_upgrade(member, settings):
    job = trained(member, 3, 2, 1, files=FILES)

    def kept_after(days):
        expire_after(days, job)
        return losses(job), Bundle.objects.count()

    assert kept_after(364) == ([3, 2, 1], 1)
    Job.objects.update(predates_expiry=True)
    assert kept_after(3650) == ([3, 2, 1], 1)
    settings.SLIPWAY_EXPIRE_OLDER_JOBS = True
    settings.SLIPWAY_CURVE_RETENTION = settings.SLIPWAY_FILE_RETENTION = timedelta(0)
    assert kept_after(3650) == ([3, 2, 1], 1)
    settings.SLIPWAY_CURVE_RETENTION = settings.SLIPWAY_FILE_RETENTION = timedelta(days=365)
    assert kept_after(3650) == ([3, 1], 0)


def test_a_bundle_stays_while_a_job_or_a_template_has_it_or_it_was_just_submitted(member):
    old, new = trained(member, files=FILES), trained(member, files=FILES)
    expire_after(366, old)
    assert Api(member).get(f"jobs/{new.pk}/").json()["spec"]["files"] == FILES
    Template.objects.create(team=new.team, name="A template", spec=new.spec, bundle=new.bundle)
    expire_after(366, new)
    assert Bundle.objects.count() == 1
    Template.objects.all().delete()
    Job.objects.filter(pk=queued(member, files=FILES).pk).update(bundle=None)  # as if it were not yet committed
    tasks.expire()
    assert Bundle.objects.count() == 1
    expire_after(366)
    assert Bundle.objects.count() == 0


def test_rows_go_in_bounded_statements_and_a_run_that_died_is_finished_by_the_next(member):
    job = trained(member)
    LogChunk.objects.bulk_create(
        LogChunk(replica=replica_of(job), offset=0, text="a\n") for _ in range(purging.ROWS_AT_ONCE + 1)
    )

    def lose_the_last(execute, sql, *rest):
        if sql.startswith('DELETE FROM "jobs_logchunk"') and LogChunk.objects.count() == 1:
            return None  # as if the worker had died here
        return execute(sql, *rest)

    with connection.execute_wrapper(lose_the_last):
        expire_after(91, job)
    assert LogChunk.objects.count() == 1 and Job.objects.get().logs_removed_at
    tasks.expire()
    assert not LogChunk.objects.exists()


def test_only_the_last_connection_outlasts_the_log(member):
    job, now = trained(member), timezone.now()
    for hours, kind in ((3, "exec"), (2, "ssh"), (1, Connection.READER)):
        job.connections.create(user=member, kind=kind, seen_at=now - timedelta(hours=hours))
    expire_after(91, job)
    assert job.connections.get().kind == "ssh"


@pytest.fixture
def expired(member):
    job = running(member, files=FILES)
    say(job, "step=1 loss=3\nstep=2 loss=2\nstep=3 loss=1\n")
    StackDump.objects.create(attempt=job.attempts.get(), groups=[], problems=[])
    expire_after(366, finish(job, Cause.REPLICA_FAILED, "worker-0"))
    assert not StackDump.objects.exists()
    return job


def test_the_pages_say_what_has_expired(member, client, expired):
    client.force_login(member)
    page = expired.get_absolute_url()
    for address, words in [
        (page, "curves expired on"),
        (page, "the log was removed on"),
        (f"{page}?q=loss", "so it cannot be searched"),
        (f"{page}stacks/", "Any stacks were removed"),
        (f"{page}utilization/", "The figures were removed"),
        (f"{page}spec/", "Its files were removed"),
        (f"{page}spec/", "They can no longer be made. The job"),
        (f"{page}code/", "files were removed on"),
        (f"{reverse('submit')}?from={expired.pk}", "Add them again before you submit."),
    ]:
        assert words in client.get(address, follow=True).text, address
    assert "files were removed on" in client.post(f"{page}retry/", follow=True).text


def test_the_api_says_what_has_expired(member, expired):
    api, route = Api(member), f"jobs/{expired.pk}/"
    job, metrics = api.get(route).json(), api.get(f"{route}metrics/").json()
    assert job["logs_removed_at"] and job["curves_removed_at"] and job["files_removed_at"]
    assert metrics["results"][0]["last"] == 1 and "curves expired on" in metrics["notes"][0]
    assert api.get(f"{route}utilization/").json()["removed_at"] == job["logs_removed_at"]
    assert "were removed on" in errors(api.get(f"{route}stacks/"), 404)[""]
    assert "were removed on" in errors(api.get(f"{route}code/"), 410)[""]
    assert "were removed on" in errors(api.post(f"{route}retry/"), 400)["files"]
