"""The start barrier, hangs, NaN and time limits, on real nodes."""

import json

import pytest

from tests.e2e.admin import changed, empty_the_cloud, extra_pool, sql
from tests.e2e.jobs import workers
from tests.e2e.test_scaling import BOUNDS
from tests.e2e.waiting import wait_for
from tests.faults.test_processes import paused


def reasons(job):
    return {replica["name"]: replica["reason"] for attempt in job["attempts"] for replica in attempt["replicas"]}


def end_the_pull(sandbox, job):
    """An image that the node has stands in for a pull that ends at last."""
    image = {"spec": {"containers": [{"name": "main", "image": sandbox.busybox_image}]}}
    job.kubectl("patch", f"--patch={json.dumps(image)}", role="ps")


def has_started(pod):
    return any("waiting" not in c["state"] for c in pod["status"].get("containerStatuses", ()) if c["name"] == "main")


@pytest.mark.alongside
@pytest.mark.parametrize("files", [{}, {"a.txt": "a"}], ids=["bare", "with an init container"])
def test_no_program_starts_until_a_late_image_has_come(sandbox, submit, files):
    job = submit(["echo", "started"], workers(2) | {"ps": {"image": "registry.invalid/late:1"}}, files=files)
    job.reason_says("ps-0 cannot pull its image")
    wait_for(lambda: reasons(job), until=lambda seen: seen["worker-0"] == seen["worker-1"] == "WaitingForGang")
    assert not any(map(has_started, job.objects("pods")))
    end_the_pull(sandbox, job)
    job.reach("succeeded")
    assert (job.outcomes(), job.log(replica="worker-1"), job.objects()) == (["completed"], "started\n", [])


@pytest.mark.in_the_cloud
def test_workers_do_not_run_one_after_the_other_on_the_one_node_that_an_autoscaler_has_added(sandbox, submit):
    empty_the_cloud(sandbox)
    one_node = {key: value.replace("2", "1") for key, value in BOUNDS.items()}
    with extra_pool(
        sandbox, "late", {"slipway/pool": "late"}, annotations=one_node, scaler="pending_pods", max_nodes=2
    ):
        job = submit(["true"], workers(2, 4))
        wait_for(lambda: "WaitingForGang" in reasons(job).values(), 120)
        assert not any(map(has_started, job.objects("pods")))
        bounds = [f"{key}={value}" for key, value in BOUNDS.items()]
        sandbox.kubectl("cloud", "annotate", "--overwrite", "-n=machines", "machinedeployment/late", *bounds)
        (attempt,) = job.reach("succeeded", 200)["attempts"]
        assert len({replica["node"] for replica in attempt["replicas"]}) == 2


@pytest.mark.alongside
def test_a_gang_that_hangs_is_restarted_without_a_restart_of_its_own(submit):
    script = """[ "$SLIPWAY_ATTEMPT" = 2 ] && exit 0; echo step 1
        [ "$SLIPWAY_INDEX" = 1 ] || for step in 2 3 4 5 6; do sleep 1; echo step $step; done; sleep 600"""
    job = submit(script, workers(2), hang_timeout="5s", on_hang="restart")
    first, second = job.reach("succeeded")["attempts"]
    assert (first["outcome"], second["outcome"]) == ("hung", "completed")
    assert "worker-1 went quiet first" in first["message"] and "“step 1”" in first["message"]
    assert "step 6" in job.log(attempt=1)
    assert all(replica["printed_at"] for replica in first["replicas"])


@pytest.mark.alongside
def test_a_loss_of_nan_fails_a_job_that_asks_for_it(submit):
    jobs = [submit(f"echo step=1 loss=nan; {then}", on_nan="fail") for then in ("sleep 600", "true")]
    assert [job.reach("failed")["reason"]["code"] for job in jobs] == ["diverged", "diverged"]


@pytest.mark.alone
def test_kubernetes_keeps_the_time_limit_while_the_portal_is_down_and_a_job_that_prints_has_not_hung(sandbox, submit):
    printing = submit("while true; do date; sleep 0.5; done", hang_timeout="5s", on_hang="fail", on="onprem")
    printing.reach("running")
    script = '[ "$SLIPWAY_ATTEMPT" = 2 ] || sleep 600'
    limited = submit(script, max_runtime="10s", on_time_limit="requeue", on="onprem")
    wait_for(lambda: sql(sandbox, "SELECT 1 FROM jobs_attempt WHERE job_id = %s AND deadline_at > now()", limited.id))
    with paused(sandbox, "worker"), paused(sandbox, "watcher"):
        wait_for(lambda: not limited.objects("pods"), 90)
    limited.reach("succeeded")
    assert limited.outcomes() == ["time_limit", "completed"]
    assert printing["state"] == "running"


@pytest.mark.alone
def test_a_gang_starts_though_the_worker_was_down_past_its_start_deadline(sandbox, submit):
    job = submit(["true"], workers() | {"ps": {"image": "registry.invalid/late:1"}}, on="onprem")
    job.reason_says("ps-0 cannot pull its image")
    overdue = "SELECT 1 FROM jobs_attempt WHERE job_id = %s AND checked_at < now() - interval '40 s'"
    with changed(sandbox, "jobs_cluster", "name = 'onprem'", start_deadline="40 s"):
        with paused(sandbox, "worker"):
            wait_for(lambda: sql(sandbox, overdue, job.id), 90)
        wait_for(lambda: not sql(sandbox, overdue, job.id))
        end_the_pull(sandbox, job)
        job.reach("succeeded")
    assert job.outcomes() == ["completed"]
