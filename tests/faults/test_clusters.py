"""A cluster is cut off, hangs, or holds objects that the database lacks."""

import pytest

from tests.e2e.admin import sql
from tests.e2e.checker import Checker
from tests.e2e.jobs import UNTIL_FINISHED, workers
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.in_the_cloud


def test_ends_that_happen_while_nobody_watches_are_recorded_once(sandbox, submit):
    ending = submit(on="cloud")
    vanishing = submit(f'[ "$SLIPWAY_ATTEMPT" = 2 ] && exit 0; {UNTIL_FINISHED}', on="cloud")
    for job in (ending, vanishing):
        job.prints("started")
    sandbox.cut("cloud")
    try:
        ending.finish()
        vanishing.kubectl("delete")
        wait_for(lambda: ending.pod()["status"]["phase"] == "Succeeded")
    finally:
        sandbox.mend("cloud")
    for job in (ending, vanishing):
        job.reach("succeeded")
    assert [event["state"] for event in ending.events()].count("stopping") == 1
    assert vanishing.outcomes() == ["evicted", "completed"]


def test_a_cluster_that_hangs_delays_no_other_and_nothing_starts_twice(sandbox, submit):
    running = submit(on="cloud")
    running.reach("running")
    with Checker(sandbox, {"speech": 12}) as checker:
        sandbox.hang("cloud")
        try:
            caught = [submit("true", workers(gpus=0), on="cloud") for _ in range(14)]  # more than there are workers
            submit("true", workers(gpus=0), on="onprem").reach("succeeded")
            running.finish()
            assert wait_for(running.show, until=lambda job: job["stale"])["state"] == "running"
        finally:
            sandbox.mend("cloud")
        for job in (running, *caught):
            job.reach("succeeded")
    assert checker.violations == []


def test_another_installations_objects_and_unknown_attempts_are_left_alone(sandbox, submit):
    job = submit(on="cloud")
    job.reach("running")
    (made,) = job.objects("jobs")
    labels, namespace = made["metadata"]["labels"], "--namespace=slipway-speech"
    job.post("cancel")
    job.reach("cancelled")
    planted = {"remains": {}, "theirs": {"slipway/installation": "another"}, "unknown": {"slipway/job": "unknown"}}
    for name, differences in planted.items():
        metadata = {"name": f"{job.id}-1" if name == "remains" else name, "labels": labels | differences}
        body = {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}}
        sandbox.kubectl("cloud", "apply", namespace, "--filename=-", input=body)
    try:
        sandbox.shell("from jobs.reconciler import orphans; orphans.remove_orphans(Cluster.objects.get(name='cloud'))")
        left = [item["metadata"]["name"] for item in sandbox.get("cloud", "services", namespace)["items"]]
        assert {"theirs", "unknown"} <= set(left) and f"{job.id}-1" not in left
        assert sql(sandbox, "SELECT strangers FROM jobs_cluster WHERE name = 'cloud'") == [{"strangers": ["unknown/1"]}]
    finally:
        sandbox.kubectl("cloud", "delete", "services", "theirs", "unknown", namespace)
