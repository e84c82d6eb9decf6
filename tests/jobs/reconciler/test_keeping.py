"""`keep_on_failure`. A mock stands in for the cluster; e2e/test_stacks.py uses a real one."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from jobs import lifecycle
from jobs.accounting import goodput
from jobs.gateway import gate
from jobs.goodput import report
from jobs.lifecycle import failures
from jobs.logs.assembling import Assembler, Exit
from jobs.logs.cursor import SECOND
from jobs.models import Attempt, Job, Node, Notice, Replica
from jobs.reconciler.stopping import reconcile_stopping
from jobs.scheduling.passes import run_pass
from jobs.watcher.replicas import record_exit
from jobs.workloads import markers
from quotas.models import Allocation, Charge
from slipway.goodput import Part
from slipway.states import Cause
from tests.jobs.reconciler.test_running import HOUR, check, run_for
from tests.jobs.web.stand_in import say, submit

MINUTE = timedelta(minutes=1)


def crash(job, index=0, ago=MINUTE):
    at = timezone.now() - ago
    record_exit(job.attempts.last().replicas.get(index=index), Exit(3, False, int(at.timestamp()) * SECOND))
    job.attempts.update(stopping_at=at)
    return job


def failed(user, ago=MINUTE, **spec):
    return crash(run_for(submit(user, **{"workers": 2, "keep_on_failure": "30m"} | spec), HOUR), ago=ago)


def removes_pods(job):
    """Whether a few reconciliations do."""
    with_a_job = {"jobs.return_value": [{"metadata": {}}]}
    return any(check(job, reconcile_stopping, **with_a_job).delete_jobs.called for _ in range(2))


def end(job):
    lifecycle.end(job.attempts.last())
    job.refresh_from_db()
    return job.state, job.reason_code


def test_the_replicas_stay_charged_for_their_time_and_the_job_says_why_and_until_when(member):
    job = failed(member)
    assert not removes_pods(job)
    attempt = Attempt.objects.get()
    assert attempt.replicas_kept_until == attempt.stopping_at + 30 * MINUTE
    assert (job.state, job.reason_code, failures.of_job(job).replica.name) == ("stopping", "replica_failed", "worker-0")
    assert "exited with code 3" in job.reason_message and f"{attempt.replicas_kept_until:%H:%M}" in job.reason_message
    assert [replica.name for replica in gate.running_replicas(job)] == ["worker-0", "worker-1"]
    assert not Charge.objects.exclude(ended_at=None) and not attempt.allocation.ended_at
    assert Notice.objects.get().subject == "failed, and its replicas are kept"
    Attempt.objects.update(replicas_kept_until=timezone.now())
    assert removes_pods(job)
    assert end(job) == ("failed", "replica_failed")


def test_the_root_cause_is_named_while_they_are_kept(member):
    job = run_for(submit(member, workers=2, keep_on_failure="30m"), HOUR)
    say(job, "Traceback (most recent call last):\nRuntimeError: Connection closed by peer [10.0.0.1]:1\n")
    say(job, "Traceback (most recent call last):\nValueError: bad batch\n", index=1)
    assert not removes_pods(crash(crash(job), index=1))
    assert "worker-1 failed first" in job.reason_message and gate.find_replica(job).name == "worker-1"


def test_an_attempt_that_a_restart_follows_is_not_kept(member):
    job = failed(member, max_restarts=1)
    assert removes_pods(job)
    assert end(job) == ("queued", "replica_failed")


@pytest.mark.parametrize(("cause", "is_kept"), [(Cause.HUNG, True), (Cause.DIVERGED, False), (Cause.CANCELLED, False)])
def test_a_hang_is_kept_but_no_program_that_must_not_run_on(member, cause, is_kept):
    job = run_for(submit(member, keep_on_failure="30m", on_hang="fail"), HOUR)
    lifecycle.stop(job.attempts.get(), cause, "It stopped.")
    job.attempts.update(stopping_at=timezone.now() - MINUTE)
    assert removes_pods(job) != is_kept


def test_they_are_not_kept_past_the_time_limit(member):
    job = failed(member, max_runtime="70m")
    assert not removes_pods(job)
    assert job.attempts.get().replicas_kept_until == job.attempts.get().running_at + 70 * MINUTE
    assert "max_runtime" in job.reason_message


@pytest.mark.parametrize("by", ["cancel", "a waiting job"])
def test_they_go_early_and_the_job_has_still_failed(member, by):
    job = failed(member, gpus=2)
    assert not removes_pods(job)
    run_pass()
    assert not removes_pods(job)
    if by == "cancel":
        lifecycle.cancel(job, member)
    else:
        waiting = submit(member)
        run_pass()
    assert removes_pods(job)
    assert end(job) == ("failed", "replica_failed")
    if by != "cancel":
        run_pass()
        assert Job.objects.get(pk=waiting.pk).state == "starting"


@pytest.mark.parametrize(("ago", "outcome"), [(1, ("queued", "node_lost")), (5, ("failed", "replica_failed"))])
def test_a_lost_node_restarts_the_job_only_if_it_can_have_caused_the_failure(member, ago, outcome):
    job = failed(member, ago * MINUTE)
    assert not removes_pods(job)
    Node.objects.update(ready=False)
    check(job, reconcile_stopping, **{"api.find.return_value": None})
    Node.objects.update(ready=True)
    assert removes_pods(job)
    assert end(job) == outcome


def test_the_kept_time_is_billed_but_is_no_goodput(member):
    job = failed(member, 15 * MINUTE)
    for rows in (Charge.objects, Allocation.objects):
        rows.update(started_at=F("started_at") - HOUR)
    Replica.objects.update(bound_at=F("bound_at") - HOUR, started_at=F("started_at") - HOUR)
    assert not removes_pods(job)
    today = timezone.localdate()
    of_team = goodput.of_teams([job.team], today - 24 * HOUR, today)["team"]["vision"]
    for found in (report.of_job(Job.objects.get()), of_team):
        assert found.parts[Part.RUNNING] == pytest.approx(1.5, abs=0.1)
        assert found.parts[Part.KEPT] == pytest.approx(0.5, abs=0.1)


def test_the_log_tells_of_the_exit_and_keeps_the_last_words_but_no_marker():
    assembler = Assembler({})
    marker = f"\x1b_slipway:failed137:oom\x1b\\{markers.line_break('2')}"
    output = assembler.add([(5, f"last words{marker}"), (6, markers.resume("2") + marker)])
    assert (output.text, assembler.exit) == ("last words\n", Exit(137, True, 5))


def test_a_job_that_did_not_ask_for_it_cannot_be_failed_by_what_it_prints(member):
    crash(run_for(submit(member), HOUR))
    assert Job.objects.get().state == "running"
