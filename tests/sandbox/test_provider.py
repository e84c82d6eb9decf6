"""The sandbox's nodes and its cloud, on real clusters with no portal."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from portal.sandbox import clusters, images
from portal.sandbox.api import is_ready, name_of
from portal.sandbox.home import Home
from portal.sandbox.provider import autoscaler, machines
from portal.sandbox.provider.machines import DEPLOYMENTS, MACHINES, OUT_OF_STOCK
from portal.sandbox.provider.nodes import CRASH, NODES
from portal.sandbox.provider.shapes import CAPACITY
from tests.e2e.sandbox import require_nodes
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.timeout(1800)  # the first run builds the images
PODS = "/api/v1/namespaces/slipway-vision/pods"


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    require_nodes()
    with ExitStack() as stack:
        pair = stack.enter_context(clusters.started(Home(tmp_path_factory.mktemp("a home with spaces"))))
        stack.enter_context(clusters.furnished(*pair))
        yield pair


@pytest.fixture
def onprem(both):
    return both[0]


@pytest.fixture
def cloud(both):
    yield both[1]
    both[1].api.delete(DEPLOYMENTS)
    wait_for(lambda: both[1].api.items(NODES) + both[1].api.items(MACHINES), until=lambda left: not left)


def deploy(cloud, name, replicas, annotations=()):
    deployment = yaml.safe_load((Path(machines.__file__).parent / "a100.yaml").read_text())
    deployment["metadata"] = {"name": name, "annotations": {f"{CAPACITY}/labels": f"pool={name}", **dict(annotations)}}
    deployment["spec"]["replicas"] = replicas
    cloud.api.create(DEPLOYMENTS, deployment)


def scale(cloud, name, replicas):
    cloud.api.patch(f"{DEPLOYMENTS}/{name}/scale", {"spec": {"replicas": replicas}})
    return ready_nodes(cloud, name, replicas)


def ready_nodes(cloud, pool, count):
    def names():
        return {name_of(node) for node in cloud.api.items(f"{NODES}?labelSelector=pool={pool}") if is_ready(node)}

    return wait_for(names, until=lambda seen: len(seen) == count, timeout=120)


def annotate(cluster, path, key, value):
    cluster.api.patch(path, {"metadata": {"annotations": {key: value}}})


def start_pod(cluster, script, limits=(), **spec):
    container = {"name": "main", "image": images.BUSYBOX, "command": ["sh", "-c", script]}
    container |= {"resources": {"limits": dict(limits)}, "volumeMounts": [{"name": "outputs", "mountPath": "/outputs"}]}
    spec |= {"volumes": [{"name": "outputs", "persistentVolumeClaim": {"claimName": "outputs"}}]}
    pod = {"metadata": {"generateName": "pod-"}, "spec": {"restartPolicy": "Never", "containers": [container], **spec}}
    return name_of(cluster.api.create(PODS, pod))


def reach(cluster, pod, phase):
    return wait_for(
        lambda: cluster.api.get(f"{PODS}/{pod}")["status"], until=lambda s: s["phase"] == phase, timeout=120
    )


def output(cluster, script):
    reach(cluster, pod := start_pod(cluster, script), "Succeeded")
    return cluster.run("logs", "--namespace=slipway-vision", pod)


def test_both_clusters_share_the_store(onprem, cloud):
    deploy(cloud, "store", 1)
    output(onprem, "echo from onprem > /outputs/note")
    assert output(cloud, "cat /outputs/note") == "from onprem\n"


def test_a_pod_over_its_memory_limit_is_killed_as_such(onprem):
    pod = start_pod(onprem, "exec dd if=/dev/zero of=/dev/null bs=200M count=1", {"memory": "64Mi"})
    assert reach(onprem, pod, "Failed")["containerStatuses"][0]["state"]["terminated"]["reason"] == "OOMKilled"


def test_the_api_server_admits_nobody_without_a_credential(onprem):
    server = json.loads(onprem.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
    assert httpx.get(server + NODES, verify=False, trust_env=False).status_code == 403


def test_a_shrink_takes_a_marked_machine_first_and_then_the_oldest(cloud):
    deploy(cloud, "order", 1)
    oldest = ready_nodes(cloud, "order", 1)
    (marked,) = scale(cloud, "order", 2) - oldest
    newest = scale(cloud, "order", 3) - oldest - {marked}
    annotate(cloud, f"{MACHINES}/{marked}", "cluster.x-k8s.io/delete-machine", "")
    assert scale(cloud, "order", 2) == oldest | newest
    assert scale(cloud, "order", 1) == newest


def test_machines_get_no_node_until_stock_returns(cloud):
    deploy(cloud, "rare", 1, {OUT_OF_STOCK: "true"})
    wait_for(lambda: cloud.api.get(f"{DEPLOYMENTS}/rare").get("status", {}).get("replicas"))
    time.sleep(1)  # two more passes, in which nothing may happen
    assert not cloud.booted
    annotate(cloud, f"{DEPLOYMENTS}/rare", OUT_OF_STOCK, None)
    (name,) = ready_nodes(cloud, "rare", 1)
    assert cloud.api.get(f"{MACHINES}/{name}")["status"]["nodeRef"] == {"name": name}
    assert cloud.api.get(f"{NODES}/{name}")["metadata"]["annotations"]["cluster.x-k8s.io/machine"] == name


def test_the_autoscaler_grows_a_tainted_pool_from_zero(cloud):
    shape = {f"{CAPACITY}/taints": "sku=gpu:NoSchedule", f"{CAPACITY}/gpu-type": "amd.com/gpu"}
    deploy(cloud, "auto", 0, {autoscaler.MIN_SIZE: "0", autoscaler.MAX_SIZE: "3", **shape})
    pod = start_pod(cloud, "true", {"amd.com/gpu": "4"}, tolerations=[{"key": "sku", "operator": "Exists"}])
    reach(cloud, pod, "Succeeded")
    (node,) = cloud.api.items(NODES)
    assert node["spec"]["taints"] == [{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]
    events = cloud.api.items(f"/api/v1/events?fieldSelector=involvedObject.name={pod}")
    assert "TriggeredScaleUp" in [event["reason"] for event in events]


def test_a_crashed_node_turns_unready_and_returns_with_its_gpus(onprem):
    path = f"{NODES}/onprem-1"
    annotate(onprem, path, CRASH, "true")
    wait_for(lambda: not is_ready(onprem.api.get(path)))
    annotate(onprem, path, CRASH, None)
    reach(onprem, start_pod(onprem, "true", {"nvidia.com/gpu": "4"}), "Succeeded")
