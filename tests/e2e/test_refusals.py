"""Whatever a cluster refuses, the job goes on elsewhere or waits. They run as a team of their own, `biology`."""

import os
import random
from contextlib import ExitStack

import pytest

from jobs.workloads.names import SERVICE_ACCOUNT
from portal.sandbox.clusters import outputs_volume
from tests.e2e import policies
from tests.e2e.admin import OF_CLOUD, changed, sql
from tests.e2e.jobs import Submitter, workers
from tests.e2e.waiting import wait_for

NAMESPACE = "slipway-biology"
TEAM = "(SELECT id FROM quotas_team WHERE slug = 'biology')"
ADD_TEAM = """
from portal.accounts import tokens
team, is_new = Team.objects.get_or_create(slug="biology")
user, _ = User.objects.get_or_create(username="biology-user")
if is_new:
    Quota.objects.create(team=team, gpu_type_id="a100", guarantee=0, limit=12)
    Membership.objects.create(team=team, user=user)
    volume = Volume.objects.get(name="outputs")
    VolumeGrant.objects.create(volume=volume, team=team, for_outputs=True)
    for cluster in Cluster.objects.order_by("pk"):
        VolumeClaim.objects.create(volume=volume, cluster=cluster, team=team, claim_name="outputs")
print(tokens.issue(user, "test"))
"""


@pytest.fixture(scope="module")
def team(sandbox):
    sandbox.users["biology-user"] = {"token": sandbox.shell(ADD_TEAM).strip()}
    objects = {"apiVersion": "v1", "kind": "List", "items": outputs_volume("biology")}
    for cluster in sandbox.kubeconfigs:
        sandbox.kubectl(cluster, "apply", "--filename=-", input=objects)


@pytest.fixture
def submit(sandbox, team, request):
    submitter = Submitter(sandbox, request.node.name[:100], "biology-user")
    yield submitter
    submitter.close()
    sql(sandbox, f"DELETE FROM jobs_refusal WHERE team_id = {TEAM}")


def on_onprem(sandbox, *wanted):
    return policies.applied(sandbox, "onprem", NAMESPACE, *wanted)


def spent(job):
    (row,) = sql(job.sandbox, "SELECT restarts + disruptions AS spent FROM jobs_job WHERE id = %s", job.id)
    return row["spent"]


def test_a_gang_that_a_resource_quota_would_halve_waits_whole_and_starts_once_it_is_raised(sandbox, submit):
    with on_onprem(sandbox, policies.resource_quota({"requests.nvidia.com/gpu": 1})):
        job = submit("echo ran", workers(2), on="onprem")
        shown = job.wait_as("refused", 20)
        assert "allows 1 of requests.nvidia.com/gpu" in shown["reason"]["message"]
        assert [replica["started_at"] for replica in shown["attempts"][0]["replicas"]] == [None, None]
        assert job.objects() == []
        submit("true", on="onprem").reach("succeeded")  # the waiting job is in nobody's way
    job.reach("succeeded")
    assert (job.outcomes(), spent(job)) == (["refused", "completed"], 0)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (policies.limit_range(default={"cpu": "100m"}), "cpu limit of 100m"),
        (policies.patching("jobs", "/spec/template/spec/priorityClassName", "'missing'"), "no PriorityClass"),
        (policies.denying("pods", "Images must be signed."), "Images must be signed."),
        (policies.denying("jobs", "Jobs need a cost centre."), "Jobs need a cost centre."),
    ],
    ids=["limit range", "changed template", "pod", "job"],
)
def test_a_single_replica_that_is_refused_waits_with_the_clusters_answer(sandbox, submit, policy, words):
    with on_onprem(sandbox, policy):
        job = submit("true", workers(cpu="200m"), on="onprem")
        message = job.wait_as("refused", 30)["reason"]["message"]
        assert "onprem/a100 refused the job" in message and words in message
        assert (job.objects(), spent(job)) == ([], 0)


def test_a_gang_whose_service_is_refused_waits_with_the_clusters_answer(sandbox, submit):
    with on_onprem(sandbox, policies.denying("services", "No headless Services.")):
        job = submit("true", workers(2), on="onprem")
        assert "No headless Services." in job.wait_as("refused", 30)["reason"]["message"]
        assert (job.objects(), spent(job)) == ([], 0)


def test_a_spec_that_no_cluster_could_run_fails_and_blames_no_pool(sandbox, submit):
    """Each of its secrets is within Slipway's limit, but together they pass the 1 MiB of a Kubernetes Secret."""
    names = [f"PART_{number}" for number in range(20)]
    for name in names:
        secret = {"name": name, "value": "x" * 60_000}
        assert sandbox.api("biology-user").post("teams/biology/secrets/", json=secret).is_success
    job = submit("true", secrets=names)
    assert job.reach("failed")["reason"]["code"] == "start_failed"
    assert not sql(sandbox, "SELECT 1 FROM jobs_refusal WHERE job_id = %s", job.id)


def test_kueue_is_named_if_it_gives_the_job_a_queue(sandbox, submit):
    """A stand-in for Kueue's webhook, which labels the Jobs of a namespace that has a LocalQueue named `default`."""
    label = policies.patching("jobs", "/metadata/labels/kueue.x-k8s.io~1queue-name", "'default'")
    with on_onprem(sandbox, label):
        job = submit("true", workers(2), on="onprem")
        assert "managedJobsNamespaceSelector" in job.wait_as("refused")["reason"]["message"]


def test_kueue_is_named_if_it_suspends_a_running_job_and_the_whole_team_avoids_the_pool(sandbox, submit):
    """kubectl stands in for Kueue's controller, under its field manager's name."""
    job = submit(on="onprem")
    job.reach("running")
    (name,) = (each["metadata"]["name"] for each in job.objects("jobs"))
    suspend = ("--type=merge", '--patch={"spec": {"suspend": true}}', "--field-manager=kueue")
    sandbox.kubectl("onprem", "patch", f"job/{name}", f"--namespace={NAMESPACE}", *suspend)
    assert "managedJobsNamespaceSelector" in job.wait_as("refused")["reason"]["message"]
    assert (job.outcomes(), spent(job)) == (["refused"], 0)
    assert sql(sandbox, "SELECT 1 FROM jobs_refusal WHERE job_id IS NULL")


def test_what_was_made_before_a_refused_object_is_removed(sandbox, submit):
    with on_onprem(sandbox, policies.resource_quota({"count/jobs.batch": 0})):
        job = submit(files={"a.txt": "a"}, on="onprem")
        assert "site-policy" in job.wait_as("refused")["reason"]["message"]
        assert job.objects() == []


def test_the_barrier_is_lifted_under_a_sites_policies(sandbox, submit):
    defaults = policies.limit_range(defaultRequest={"cpu": "10m", "memory": "16Mi"})
    quota = policies.resource_quota({"requests.cpu": 100, "pods": 10})
    with on_onprem(sandbox, defaults, quota, policies.sidecar(sandbox.busybox_image)):
        job = submit(["true"], workers(2), on="onprem")
        job.reach("succeeded")
    assert sql(sandbox, "SELECT 1 FROM jobs_attempt WHERE job_id = %s AND barrier_lifted_at IS NOT NULL", job.id)


def test_a_running_jobs_service_is_put_back(sandbox, submit):
    job = submit(roles=workers(2), on="onprem")
    job.reach("running")
    (before,) = job.objects("services")
    sandbox.kubectl("onprem", "delete", f"service/{before['metadata']['name']}", f"--namespace={NAMESPACE}")
    (after,) = wait_for(lambda: job.objects("services"))
    assert after["spec"] == before["spec"]
    wait_for(
        lambda: job.kubectl("exec", "--", "nslookup", f"{job.id}-1-worker-1.{job.id}-1.{NAMESPACE}.svc.cluster.local")
    )
    wait_for(lambda: [event for event in job.events() if event["code"] == "service_restored"])
    assert job.outcomes() == [None]


def test_a_job_can_be_stopped_though_slipways_role_binding_was_deleted(sandbox, submit):
    job = submit(on="onprem")
    job.prints("started")
    sandbox.kubectl("onprem", "delete", "rolebinding/slipway-team", f"--namespace={NAMESPACE}")
    job.post("cancel")
    job.reach("cancelled", 60)
    assert job.objects() == []


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_deleted_service_account_is_put_back_for_the_next_job(sandbox, submit, replicas):
    submit("true", on="onprem").reach("succeeded")
    sandbox.kubectl("onprem", "delete", f"serviceaccount/{SERVICE_ACCOUNT}", f"--namespace={NAMESPACE}")
    job = submit("true", workers(replicas), on="onprem")
    job.reach("succeeded")
    assert job.outcomes() == ["completed"]


def test_a_node_that_is_tainted_for_removal_before_the_pod_is_bound_costs_the_job_nothing(sandbox, submit):
    """A scheduling gate holds the pod, so that the taint comes between the plan and the binding."""
    (node,) = (each["metadata"]["name"] for each in sandbox.items("onprem", "nodes", labelSelector="slipway/pool=a100"))
    with on_onprem(sandbox, policies.patching("pods", "/spec/schedulingGates", "[{'name': 'example.com/held'}]")):
        job = submit("true", on="onprem")
        job.reason_says("example.com/held")
    sandbox.kubectl("onprem", "taint", "node", node, "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
    try:
        job.reach("queued", 30)
    finally:
        sandbox.kubectl("onprem", "taint", "node", node, "ToBeDeletedByClusterAutoscaler-")
    job.reach("succeeded")
    assert (job.outcomes(), spent(job)) == (["not_delivered", "completed"], 0)
    assert not any("may still be running" in event["message"] for event in job.events())
    assert not sql(sandbox, "SELECT 1 FROM jobs_refusal WHERE job_id = %s", job.id)


def test_a_gang_runs_and_its_outputs_download_where_only_controllers_may_make_pods(sandbox, submit):
    by_controller = "!request.userInfo.username.startsWith('system:serviceaccount:slipway-system:')"
    with on_onprem(sandbox, policies.denying("pods", "No bare pods.", unless=by_controller)):
        job = submit('echo kept > "$SLIPWAY_OUTPUT_DIR/result"', workers(2), outputs=True, on="onprem")
        job.reach("succeeded")
        with changed(sandbox, "jobs_volumeclaim", f"team_id = {TEAM} AND {OF_CLOUD}", claim_name="none"):
            assert job.get("outputs/result").text == "kept\n"
    # By itself the reader would end only after a minute and a half. Its Job must go with it.
    sandbox.kubectl("onprem", "delete", "pods", f"--namespace={NAMESPACE}", "--selector=slipway/reader")
    wait_for(lambda: not sandbox.items("onprem", "jobs,pods", fieldSelector=f"metadata.namespace={NAMESPACE}"), 120)


def random_policies(sandbox, rng):
    kinds = {
        "limit range": [
            policies.limit_range(default={"cpu": "100m"}),
            policies.limit_range(default={"memory": "64Mi"}, min={"cpu": "50m"}),
            policies.limit_range(max={"cpu": "8", "memory": "64Gi"}),
        ],
        "quota": [
            policies.resource_quota({"requests.nvidia.com/gpu": 1}),
            policies.resource_quota({"limits.cpu": 100}),
            policies.resource_quota({"pods": 1}),
            policies.resource_quota({"count/configmaps": 1}),
            policies.resource_quota({"requests.memory": "1Ti"}),
        ],
        "sidecar": [policies.sidecar(sandbox.busybox_image)],
        "denial": [
            policies.denying("pods", "No init containers.", unless="!has(object.spec.initContainers)"),
            policies.denying("pods", "No bare pods.", unless="has(object.metadata.ownerReferences)"),
            policies.denying("jobs", "One pod at most.", unless="object.spec.parallelism == 1"),
        ],
        "pod security": [None],
    }
    return [rng.choice(kinds[kind]) for kind in rng.sample(sorted(kinds), rng.randint(1, 3))]


@pytest.mark.alone
@pytest.mark.parametrize("seed", range(int(os.environ.get("SLIPWAY_POLICY_MIXES", 4))))
def test_under_any_mix_of_policies_every_job_succeeds_somewhere_and_its_outputs_download(sandbox, submit, seed):
    mix = random_policies(sandbox, random.Random(seed))
    with ExitStack() as stack:
        stack.enter_context(on_onprem(sandbox, *filter(None, mix)))
        if None in mix:
            stack.enter_context(policies.pod_security(sandbox, "onprem", NAMESPACE, "restricted"))
        save = 'echo "$SLIPWAY_JOB_ID" > "$SLIPWAY_OUTPUT_DIR/result"'
        jobs = [
            submit(save, workers(1, cpu="200m"), outputs=True),
            submit("sh save.sh", workers(2, cpu="200m"), outputs=True, files={"save.sh": save}),
        ]
        for job in jobs:
            job.reach("succeeded", 180)
            assert job.get("outputs/result").text == f"{job.id}\n"
            assert spent(job) == 0
