"""The cluster check and the preflight, on real clusters with real policies."""

import re
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import sandbox_page, serious_findings
from tests.e2e.admin import CLOUD_POOL, changed, cloud_nodes, empty_the_cloud, sql
from tests.e2e.sandbox import SLIPWAY, environment
from tests.e2e.test_access_manifest import kubeconfig
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.alone


@pytest.fixture
def page(sandbox):
    with sandbox_page(sandbox, "admin") as page:
        yield page


def check(sandbox, *args):
    """The exit status, and the lines as (result, message) by their subject."""
    command = [*SLIPWAY, "manage", "check_cluster", *args]
    done = subprocess.run(command, env=environment(sandbox.home), capture_output=True, text=True, timeout=300)
    print(done.stdout, done.stderr)
    lines = re.findall(r"^([a-z]+) +([^:]+): (.*)", done.stdout, re.MULTILINE)
    return done.returncode, {subject: (result, message) for result, subject, message in lines}


@contextmanager
def applied(sandbox, *manifests):
    objects = {"apiVersion": "v1", "kind": "List", "items": manifests}
    sandbox.kubectl("onprem", "apply", "--filename=-", input=objects)
    try:
        yield
    finally:
        sandbox.kubectl("onprem", "delete", "--filename=-", input=objects)


@contextmanager
def resource_quota(sandbox, hard):
    metadata = {"name": "check", "namespace": "slipway-vision"}
    with applied(sandbox, {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}}):
        wait_for(lambda: sandbox.get("onprem", "resourcequota/check", "--namespace=slipway-vision")["status"])
        yield


def test_the_check_finds_a_teams_need_for_limits_and_so_does_a_preflight(sandbox, submit):
    submit("true", on="onprem").reach("succeeded")  # which makes the team's namespace
    with resource_quota(sandbox, {"limits.cpu": "100"}):
        status, found = check(sandbox, "onprem", "--preflight", "--team=vision")
        with changed(sandbox, "jobs_pool", "scaler = 'fixed'", profile={"cpu_limit_ratio": 2}):
            assert check(sandbox, "onprem")[1]["Policies for a100"][0] == "ok"
    assert status == 1
    for result, message in (found["Policies for a100"], found["Start"]):
        assert result == "failed" and "must specify limits.cpu" in message
    assert "slipway-vision refuses" in found["Policies for a100"][1]
    sql(sandbox, "DELETE FROM jobs_refusal")


def test_kueue_dra_and_a_quota_that_is_in_use_are_warnings(sandbox, submit):
    """A definition in Kueue's API group stands in for Kueue, and a ResourceSlice for NVIDIA's DRA driver."""
    version = {"name": "v1beta2", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Workload", "plural": "workloads"}
    kueue = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "workloads.kueue.x-k8s.io"},
        "spec": {"group": "kueue.x-k8s.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }
    pool = {"name": "dra-1", "generation": 1, "resourceSliceCount": 1}
    gpus = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": "dra-1"},
        "spec": {"driver": "gpu.nvidia.com", "nodeName": "dra-1", "pool": pool, "devices": [{"name": "gpu-0"}]},
    }
    dra = {"DRA": gpus} if sandbox.minor_version >= 34 else {}  # its API is off before that
    submit(on="onprem").reach("running")
    with applied(sandbox, kueue, *dra.values()), resource_quota(sandbox, {"requests.nvidia.com/gpu": "1"}):
        status, found = check(sandbox, "onprem")
    warnings = {subject: message for subject, (result, message) in found.items() if result == "warning"}
    assert (status, set(warnings)) == (0, {"Kueue", *dra, "Policies for a100"})
    assert "managedJobsNamespaceSelector" in warnings["Kueue"]
    assert not dra or "(gpu.nvidia.com) are not supported" in warnings["DRA"]
    assert "slipway-vision has no room for a job now" in warnings["Policies for a100"]


def test_the_same_kubernetes_is_refused_and_a_stored_duplicate_spares_the_others_jobs(sandbox, submit, page):
    job, credential = submit(on="onprem"), kubeconfig(sandbox, "onprem")
    job.reach("running")
    page.goto("/admin/jobs/cluster/add/")
    page.fill("#id_name", "again")
    page.fill("#id_kubeconfig", f"# Another text for the same cluster.\n{credential}")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("already the cluster onprem")).to_be_visible()

    sandbox.shell("Cluster.objects.create(name='again', kubeconfig=Cluster.objects.get(name='onprem').kubeconfig)")
    try:
        status, found = check(sandbox, "again", "--add-pools")
        assert (status, found["Identity"][0]) == (1, "failed") and "Pool a100" not in found
        sandbox.shell(
            "from jobs.reconciler.orphans import remove_orphans\n"
            "remove_orphans(Cluster.objects.get(name='again'), unknown_too=True)"
        )
        assert "deletionTimestamp" not in job.pod()["metadata"]
        drained = sql(sandbox, "SELECT name, strangers FROM jobs_cluster WHERE draining")
        assert drained == [{"name": "again", "strangers": []}]
    finally:
        sandbox.shell("Cluster.objects.get(name='again').delete()")


def test_a_preflight_grows_an_unpriced_pool_from_zero_and_finds_that_the_sandboxs_gpus_are_not_real(sandbox):
    empty_the_cloud(sandbox)
    with changed(sandbox, "jobs_pool", CLOUD_POOL, price=None):
        status, found = check(sandbox, "cloud", "--preflight", "a100")
    assert (status, found["GPU"][0]) == (1, "failed") and "would train on the CPU" in found["GPU"][1]
    assert "The pool grew for the job" in found["Nodes"][1]
    assert " and ".join(sorted(cloud_nodes(sandbox))) in found["Start"][1]
    for step in ("Queue", "Nodes", "Start", "DNS", "Network", "Outputs", "Exec", "End"):
        assert found[step][0] == "ok" and re.search(r"\(\d+\.\d s\)$", found[step][1])
    assert found["Logs"][0] == "ok"


def test_an_admin_goes_from_the_check_to_a_preflights_report(page):
    page.goto("/admin/jobs/cluster/")
    page.get_by_role("link", name="onprem", exact=True).click()
    page.get_by_role("button", name="Check").click(timeout=120_000)
    expect(page.get_by_role("heading", name="onprem: passed the check")).to_be_visible()
    page.get_by_role("link", name="run a preflight").click()
    page.get_by_role("button", name="Run preflight").click()
    expect(page.get_by_role("heading", name="a100: running")).to_be_visible()
    expect(page.get_by_role("button", name="Run preflight")).to_be_visible(timeout=180_000)
    expect(page.get_by_role("heading", name="a100: failed")).to_be_visible()
    expect(page.get_by_role("row", name="Network warning")).to_contain_text("Both ran on one node")
    expect(page.get_by_role("row", name="Exec ok")).to_be_visible()
    assert serious_findings(page) == []


def test_no_node_is_given_back_during_a_rollout(sandbox):
    """The test labels the Machines as two MachineSets would."""

    def label(machine, machine_set):
        change = f"cluster.x-k8s.io/set-name={machine_set}"
        sandbox.kubectl("cloud", "label", "--overwrite", "--namespace=machines", f"machine/{machine}", change)

    of_pool = f"FROM jobs_node WHERE pool_id = (SELECT id FROM jobs_pool WHERE {CLOUD_POOL})"
    with changed(sandbox, "jobs_pool", CLOUD_POOL, warm_nodes=2, idle_time="0 s"):
        wait_for(lambda: len(sql(sandbox, f"SELECT 1 {of_pool} AND ready AND NOT retiring")) == 2, 120)
        old, new = cloud_nodes(sandbox)
        label(old, "old")
        label(new, "new")
    with changed(sandbox, "jobs_pool", CLOUD_POOL, idle_time="0 s"):
        sandbox.shell(
            "from jobs.clusters.scalers import scaler_of\n"
            "pool = Pool.objects.get(cluster__name='cloud', name='a100')\n"
            "Pool.objects.filter(pk=pool.pk).update(wanted_nodes=0); pool.nodes.update(retiring=True)\n"
            "scaler_of(pool).resize(pool)"
        )
        assert sandbox.get("cloud", "machinedeployment/a100", "--namespace=machines")["spec"]["replicas"] == 2
        assert not any(node["spec"].get("unschedulable") for node in sandbox.items("cloud", "nodes"))
    label(old, "new")
    empty_the_cloud(sandbox)
