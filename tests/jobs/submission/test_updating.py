"""Real passes and a real database. A mock stands in for the cluster."""

from contextvars import copy_context
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.utils import timezone

from jobs.coordination import heavy
from jobs.kube.errors import Refused
from jobs.models import Cluster, Job, Notice, Pool
from jobs.reconciler.context import ReconcileContext
from jobs.reconciler.running import reconcile_running
from jobs.scheduling.passes import run_pass
from jobs.submission import submitting, sweeps
from jobs.submission.submitting import Conflict
from jobs.submission.updating import update
from quotas.models import Quota, Team
from tests.jobs.api.conftest import Api, errors
from tests.jobs.api.rows import finish, queued, running, spec
from tests.jobs.reconciler.test_running import check

HOUR = timedelta(hours=1)


def change(job, **changes):
    update(job, changes, job.owner)
    job.refresh_from_db()
    return job


def has_run(job, time):
    job.attempts.update(launched_at=timezone.now() - time, running_at=timezone.now() - time)
    job.attempts.get().replicas.update(printed_at=timezone.now())
    return job


def test_each_change_is_an_event_and_repeating_it_adds_none(member):
    job = queued(member, tags=["Old"])
    changes = {"name": "New", "priority": "high", "max_runtime": "90m", "tags": ["a", "b"]}
    for _ in range(2):
        shown = Api(member).patch(f"jobs/{job.pk}/", changes, content_type="application/json").json()
    wanted = changes | {"max_runtime": "1h30m"}
    assert {key: shown[key] for key in changes} == {key: shown["spec"][key] for key in changes} == wanted
    assert [event.message for event in job.events.all()[1:]] == [
        "vision-user changed its name from A job to New.",
        "vision-user changed its priority from normal to high.",
        "vision-user changed its max_runtime from none to 1h30m.",
        "vision-user changed its tags from old to a, b.",
    ]


@pytest.mark.parametrize(
    ("key", "value"), [("max_runtime", "3h"), ("max_runtime", None), ("tags", ["a b"]), ("image", "a"), ("priority", 1)]
)
def test_one_bad_change_makes_none(member, key, value):
    Team.objects.update(longest_runtime=2 * HOUR)
    answer = Api(member).patch(f"jobs/{queued(member).pk}/", {"name": "New", key: value}, "application/json")
    assert [path.split(".")[0] for path in errors(answer, 400)] == [key]
    assert Job.objects.get().name == "A job"


def test_a_job_that_has_ended_takes_only_a_name_and_tags(member):
    job = change(finish(running(member, tags=["a", "b"])), name="Best", add_tags=["c"], remove_tags=["A"])
    assert (job.name, job.tags, job.state, job.reason_code) == ("Best", ["b", "c"], "succeeded", "completed")
    with pytest.raises(Conflict, match="only its name and tags"):
        change(job, priority="high")


def test_a_higher_priority_moves_a_job_up_the_line(member):
    first, second = queued(member, gpus=4), queued(member, gpus=4)
    change(second, priority="high")
    run_pass()
    assert (first.attempts.count(), second.attempts.count()) == (0, 1)


def test_a_submission_that_is_sent_again_still_finds_what_was_changed(member):
    job = change(submitting.submit(spec(), member, "key"), name="New")
    assert submitting.submit(spec(), member, "key") == job
    request = {"job": spec(), "grid": {"A": [1]}}
    sweep = sweeps.submit(request, member, "key")
    change(sweep.jobs.get(), tags=["a"])
    assert sweeps.submit(request, member, "key") == sweep


def test_a_longer_limit_reaches_kubernetes_and_outdates_the_warning(member, client):
    job = has_run(running(member, max_runtime="1h"), 0.9 * HOUR)
    check(job)
    client.force_login(member)
    assert "It reaches its max_runtime" in client.get(job.get_absolute_url()).text
    ((_, deadline), _) = check(change(job, max_runtime="2h")).set_deadline.call_args
    assert abs(deadline - 2 * HOUR) < timedelta(minutes=1)
    assert "It reaches its max_runtime" not in client.get(job.get_absolute_url()).text
    check(has_run(job, 1.9 * HOUR))
    assert (job.state, job.events.filter(code="time_limit_near").count()) == ("running", 2)


def test_a_job_is_not_stopped_at_a_limit_that_has_just_been_raised(member):
    job = has_run(running(member, max_runtime="1h"), 1.001 * HOUR)
    context = ReconcileContext(job.attempts.select_related("job").get(), "installation")
    context.attempt.job, context.objects = Job.objects.get(), Mock()
    change(job, max_runtime="2h")
    reconcile_running(context)
    assert Job.objects.get().state == "running"


def test_the_owner_is_told_if_the_cluster_refuses_the_new_limit(member):
    job = change(running(member, max_runtime="1h"), max_runtime="2h")
    check(job, **{"set_deadline.side_effect": Refused(403, "A policy forbids it.")})
    assert Notice.objects.get().subject == "may stop before its time limit"


def test_a_limit_that_has_passed_or_cannot_reach_the_cluster_is_refused(member):
    job = has_run(running(member, max_runtime="3h"), HOUR)
    with pytest.raises(Conflict, match="has run for 1h"):
        change(job, max_runtime="30m")
    Cluster.objects.update(seen_at=timezone.now() - HOUR)
    with pytest.raises(Conflict, match="does not answer"):
        change(job, max_runtime="4h")


@pytest.mark.parametrize(
    "limited",
    [lambda n: Quota.objects.update(monthly_gpu_hours=n), lambda n: Team.objects.update(monthly_budget=2 * n)],
)
def test_a_longer_limit_must_fit_the_budget(member, monkeypatch, limited):
    middle_of_the_month = timezone.now().replace(day=15)
    monkeypatch.setattr(timezone, "now", lambda: middle_of_the_month)
    Cluster.objects.update(seen_at=middle_of_the_month)
    Pool.objects.update(price=2)
    job = running(member, gpus=2, max_runtime="1h")
    limited(10)
    change(job, max_runtime="4h")
    with pytest.raises(Conflict, match="which the budget lacks"):
        change(job, max_runtime="6h")
    assert change(job, max_runtime="2h").max_runtime == 2 * HOUR


def test_a_limit_grows_only_up_to_a_start_that_was_promised(member):
    long, short = running(member, gpus=2, max_runtime="1h"), running(member, gpus=1, max_runtime="10m")
    waiting = queued(member, gpus=4)
    run_pass()
    promised = Job.objects.get(pk=waiting.pk, start_is_promised=True).estimated_start
    for job in (long, short):
        with pytest.raises(Conflict, match=r"promised to a job that waits, so its max_runtime can be at most (1h|5)"):
            change(job, max_runtime="61m")
    change(short, max_runtime="45m")
    run_pass()
    assert Job.objects.get(pk=waiting.pk).estimated_start == promised


def test_an_extension_that_would_read_a_large_queue_is_heavy(member, monkeypatch):
    job = running(member, gpus=2, max_runtime="1h")
    queued(member, gpus=4)
    run_pass()
    monkeypatch.setattr("jobs.submission.updating._MAX_LIGHT_JOBS", 1)
    (request := copy_context()).run(heavy.current.set, heavy.Deferral(is_reading=False))
    with pytest.raises(heavy.Deferred):
        request.run(change, job, max_runtime="2h")


def test_a_promise_that_does_not_need_its_room_leaves_a_job_free(member):
    running(member, gpus=3, max_runtime="1h")
    aside, waiting = running(member, gpus=1, max_runtime="10m"), queued(member, gpus=3)
    run_pass()
    assert Job.objects.get(pk=waiting.pk).start_is_promised
    assert change(aside, max_runtime="9h").max_runtime == 9 * HOUR


def test_the_page_changes_only_what_was_edited(member, client):
    job = change(queued(member), priority="high")
    client.force_login(member)
    form = {"priority": "normal", "initial-priority": "normal", "tags": "A, b", "initial-tags": ""}
    client.post(f"/jobs/{job.pk}/update/", form)
    assert (Job.objects.get().priority, Job.objects.get().tags) == ("high", ["a", "b"])
    assert "has no unit" in client.post(f"/jobs/{job.pk}/update/", {"max_runtime": "5"}, follow=True).text
