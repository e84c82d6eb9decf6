"""Real processes are killed while jobs run."""

import os
import signal
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from celery import Celery

from tests.e2e.admin import sql
from tests.e2e.jobs import UNTIL_FINISHED, workers
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.alone

COUNTING = 'n=0; until [ -e /tmp/finish ]; do n=$((n + 1)); echo "line $n"; sleep 0.05; done'


@contextmanager
def paused(sandbox, process):
    pids = [sandbox.pid(copy) for copy in sandbox.copies(process)]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def readiness(sandbox):
    return httpx.get(f"{sandbox.url}/readyz", trust_env=False, timeout=30).json()


def is_whole(log):
    lines = log.splitlines()
    return lines == [f"line {number + 1}" for number in range(len(lines))]


def test_two_of_each_process_share_the_work(sandbox, submit):
    def logged(name):
        log = (sandbox.home / "logs" / f"{name}.log").read_text()
        return {job.id for job in jobs if f"job={job.id} {'queued' if 'web' in name else 'succeeded'}: " in log}

    jobs, copies = [], sandbox.copies("web") + sandbox.copies("worker")
    assert len(copies) == 4
    while not all(map(logged, copies)):
        sandbox.api().close()  # a connection stays with the web process that accepted it
        jobs.append(submit("echo once", workers(gpus=0), on="onprem"))
        jobs[-1].reach("succeeded")
        assert len(jobs) < 40
    assert not logged("worker") & logged("worker-2")
    for job in jobs:
        assert (job.outcomes(), job.log()) == (["completed"], "once\n")


def test_logs_stay_whole_and_masked_though_the_watcher_is_killed_and_its_stream_cut(sandbox, submit):
    def store(value):
        assert sandbox.api().post("teams/vision/secrets/", json={"name": "OLD", "value": value}).is_success

    store("first-value")
    job = submit(COUNTING, on="onprem")
    telling = submit(f'{UNTIL_FINISHED}; echo "it is $OLD"', secrets=["OLD"], on="onprem")
    job.prints("line 10\n")
    telling.prints("started")
    store("second-value")
    sandbox.kill_all("watcher")
    job.prints(f"line {len(job.log().splitlines()) + 40}\n")
    sandbox.cut("onprem")
    try:
        wait_for(lambda: sql(sandbox, "SELECT 1 FROM jobs_cluster WHERE error <> ''"))
    finally:
        sandbox.mend("onprem")
    for each in (job, telling):
        each.finish()
    for each in (job, telling):
        each.reach("succeeded")
    assert is_whole(job.log())
    assert job.outcomes() == ["completed"]
    assert "it is " in telling.log() and "first-value" not in telling.log()


def test_a_worker_that_dies_between_deleting_pods_and_releasing_quota_is_made_up_for(sandbox, submit):
    job = submit('trap "" TERM; echo started; until [ -e /tmp/finish ]; do sleep 0.2; done', workers(1, 4))
    job.prints("started")
    job.post("cancel")
    wait_for(lambda: "deletionTimestamp" in job.pod()["metadata"])
    with paused(sandbox, "worker"):
        assert sql(sandbox, "SELECT count FROM quotas_allocation WHERE ended_at IS NULL") == [{"count": 4}]
        job.cut_grace_short()
        wait_for(lambda: not job.objects("pods"))
        sandbox.kill_all("worker")
    job.reach("cancelled")
    assert sql(sandbox, "SELECT count FROM quotas_allocation WHERE ended_at IS NULL") == []
    assert job.objects() == []


def test_a_job_that_ends_while_the_watcher_is_away_is_billed_until_its_pod_ended(sandbox, submit):
    job = submit(on="onprem")
    job.reach("running")
    with paused(sandbox, "watcher"):
        job.finish()
        status = wait_for(lambda: job.pod()["status"], until=lambda status: status["phase"] == "Succeeded")
        (bound_at,) = (c["lastTransitionTime"] for c in status["conditions"] if c["type"] == "PodScheduled")
        ended_at = datetime.fromisoformat(status["containerStatuses"][0]["state"]["terminated"]["finishedAt"])
        wait_for(lambda: datetime.now(UTC) - ended_at > timedelta(seconds=3))
    shown, seconds = job.reach("succeeded"), (ended_at - datetime.fromisoformat(bound_at)).total_seconds()
    assert shown["gpu_hours"] * 3600 == pytest.approx(seconds, abs=0.01)
    assert shown["held_gpu_hours"] * 3600 > seconds + 1
    wait_for(lambda: sql(sandbox, "SELECT 1 FROM jobs_nodeperiod WHERE gpus = 4 AND state = 'ready'"))


def test_with_redis_down_jobs_are_accepted_and_end_once_it_is_back_empty(sandbox, submit):
    with paused(sandbox, "redis"):
        job = submit("echo ran")  # the scheduler's own timer may already launch it
        assert httpx.get(f"{sandbox.url}/accounts/login/", trust_env=False).status_code == 200
        wait_for(lambda: readiness(sandbox), until=lambda parts: not parts["worker"])
        sandbox.kill("redis")
    job.reach("succeeded")
    assert job.log() == "ran\n"
    wait_for(lambda: readiness(sandbox), until=lambda parts: all(parts.values()))


def test_a_message_that_is_delivered_many_times_makes_one_attempt(sandbox, submit):
    with Celery(broker=sandbox.env["REDIS_URL"], set_as_current=False) as sender, paused(sandbox, "worker"):
        job = submit(roles=workers(2), on="onprem")
        (onprem,) = sql(sandbox, "SELECT id FROM jobs_cluster WHERE name = 'onprem'")
        for _ in range(20):
            sender.send_task("jobs.tasks.schedule", queue="schedule")
            sender.send_task("jobs.tasks.advance", [onprem["id"]], queue="attempts")
    job.reach("running")
    assert len(job.objects("pods")) == 2
    assert sql(sandbox, "SELECT count FROM quotas_allocation WHERE ended_at IS NULL") == [{"count": 2}]


def test_a_job_runs_through_a_crash_of_postgresql(sandbox, submit):
    job = submit(COUNTING)
    job.prints("line 10\n")
    sandbox.kill("postgres")
    wait_for(lambda: readiness(sandbox), until=lambda parts: all(parts.values()))
    job.finish()
    job.reach("succeeded")
    assert is_whole(job.log())
