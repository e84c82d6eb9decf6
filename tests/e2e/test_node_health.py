"""Faults of real nodes. No GPU is real: the tests write on the Node what a detector or a cloud would."""

import pytest

from tests.e2e.admin import CLOUD_POOL, changed, empty_the_cloud, extra_pool, sql
from tests.e2e.jobs import workers
from tests.e2e.node_faults import SandboxNode
from tests.e2e.waiting import wait_for

SAVES_ON_TERM = 'trap "echo saved; exit 0" TERM; echo started; until [ -e /tmp/finish ]; do sleep 0.2; done'
AUTOSCALED = {
    f"cluster.x-k8s.io/cluster-api-autoscaler-node-group-{key}-size": size for key, size in (("min", "0"), ("max", "2"))
}
ONPREM_POOL = "cluster_id = (SELECT id FROM jobs_cluster WHERE name = 'onprem') AND name = 'a100'"
# The sandbox's nodes have no AppArmor, so their kubelets reject a pod that asks for it.
REJECTED = {"pod_annotations": {"container.apparmor.security.beta.kubernetes.io/main": "runtime/default"}}
PROBE = """
from jobs.health import probing, quarantine
from jobs.reconciler.maintenance import maintain
from tests.e2e.waiting import wait_for

node = Node.objects.get(name="onprem-1")
quarantine.impose(node, "By a test.")
held = Quarantine.objects.of(node)
for profile in {profiles}:
    Pool.objects.filter(pk=node.pool_id).update(profile=profile)
    probing.request(node)
    wait_for(lambda: maintain(node.pool.cluster_id) or not held.first().probe_at, 90, every=1)
    print(held.first().ending or held.first().probe_failure.strip())
"""


def faults_of(job):
    query = """SELECT code, node FROM jobs_nodefault
        WHERE attempt_id IN (SELECT id FROM jobs_attempt WHERE job_id = %s) ORDER BY id"""
    return [(row["code"], row["node"]) for row in sql(job.sandbox, query, job.id)]


def row_of(node):
    (row,) = sql(node.sandbox, "SELECT * FROM jobs_node WHERE name = %s", node.name)
    return row


def reconcile(job):
    """Returns once a worker has looked at the job's attempt again."""
    open_attempt = "job_id = %s AND ended_at IS NULL"
    sql(job.sandbox, f"UPDATE jobs_attempt SET next_check_at = now() WHERE {open_attempt}", job.id)
    done = f"SELECT 1 FROM jobs_attempt WHERE {open_attempt} AND busy_until IS NULL AND next_check_at > now()"
    wait_for(lambda: sql(job.sandbox, done, job.id))


@pytest.mark.in_the_cloud
def test_a_peers_crash_is_put_down_to_the_reboot_that_shows_after_it(sandbox, submit):
    command = '[ "$SLIPWAY_ATTEMPT" = 1 ] || exit 0; echo started; until [ -e /tmp/finish ]; do sleep 0.2; done; exit 1'
    job = submit(command, workers(2, 4), on="cloud", max_restarts=0)
    job.reach("running")
    node = SandboxNode.of(job, index=1)
    with node.crashed():
        job.finish(index=0)
        job.reason_says("worker-0 failed first")
    first, second = job.reach("succeeded", 200)["attempts"]
    assert first["outcome"] == "node_fault"
    assert f"The node {node.name} could not run worker-1. It rebooted." in first["message"]
    assert faults_of(job) == [("rebooted", node.name)]
    assert node.name not in [replica["node"] for replica in second["replicas"]]


@pytest.mark.in_the_cloud
def test_a_job_outlives_a_notice_a_lost_gpu_and_a_reboot_and_is_not_stopped_by_a_cordon(sandbox, submit):
    empty_the_cloud(sandbox)
    with changed(sandbox, "jobs_pool", CLOUD_POOL, max_nodes=4):
        job = submit(SAVES_ON_TERM, workers(1, 2), on="cloud", max_restarts=0)
        job.prints("started")
        first = SandboxNode.of(job)
        first.taint("DeletionCandidateOfClusterAutoscaler=1:PreferNoSchedule")
        first.cordon()
        wait_for(lambda: not row_of(first)["schedulable"])
        reconcile(job)
        assert (job["state"], len(job["attempts"])) == ("running", 1)
        first.cordon(False)

        with first.under_notice():
            job.reach("running", attempt=2)
        assert "saved" in job.log(attempt=1)

        second = SandboxNode.of(job)
        second.offer_gpus(3)
        job.reach("running", attempt=3)
        wait_for(lambda: not second.read())  # Cluster API replaces a quarantined node

        third = SandboxNode.of(job)
        third.reboot()
        job.reach("running", attempt=4)
        assert SandboxNode.of(job) not in (first, second, third)
        job.finish()
        job.reach("succeeded")
    assert job.outcomes() == ["node_fault"] * 3 + ["completed"]
    assert faults_of(job) == [("notice", first.name), ("gpus_missing", second.name), ("rebooted", third.name)]
    empty_the_cloud(sandbox)


@pytest.mark.in_the_cloud
def test_an_autoscalers_pod_keeps_off_a_quarantined_node_until_that_is_healthy_again(sandbox, submit):
    empty_the_cloud(sandbox)
    fields = {"annotations": AUTOSCALED, "scaler": "pending_pods", "max_nodes": 2, "price": 0}
    with extra_pool(sandbox, "health", {"slipway/pool": "health"}, **fields):
        job = submit(SAVES_ON_TERM, workers(1, 4), on="cloud", max_restarts=0)
        job.prints("started")
        bad = SandboxNode.of(job)
        with bad.with_bad_gpu():
            first, second = job.reach("running", attempt=2)["attempts"]
            assert (first["outcome"], second["pool"]) == ("node_fault", "health")
            assert "GpuMemWatch=True" in first["message"] and "saved" in job.log(attempt=1)
            assert SandboxNode.of(job) != bad and row_of(bad)["quarantined"]
        job.finish()
        job.reach("succeeded")
        wait_for(lambda: not row_of(bad)["quarantined"], 120)


@pytest.mark.alone
def test_a_kubelet_that_rejects_every_pod_loses_the_job_at_once_and_fails_its_probe(sandbox, submit):
    if sandbox.minor_version == 30:
        pytest.skip("Its kubelet leaves such a pod pending, as `Blocked`, and does not reject it.")
    failing = {"probe_command": "echo GPU 2 failed; exit 3"}
    with changed(sandbox, "jobs_pool", ONPREM_POOL, profile=REJECTED):
        job = submit("true", max_restarts=0)
        first, second = job.reach("succeeded", 200)["attempts"]
        assert (first["cluster"], first["outcome"], second["cluster"]) == ("onprem", "node_fault", "cloud")
        assert faults_of(job) == [("rejected", "onprem-1")]
        rejected, failed, passed = sandbox.shell(PROBE.format(profiles=[REJECTED, failing, {}])).splitlines()
    assert rejected.startswith("AppArmor: ")
    assert (failed, passed) == ("It exited with code 3. GPU 2 failed", "probe")
    assert not row_of(SandboxNode(sandbox, "onprem", "onprem-1"))["quarantined"]
