import base64
import json
import random
from datetime import timedelta

import pytest
from kubernetes import client

from jobs.workloads import GATE, Mount, Network, Target, pin_patch, redacted, render, team_objects
from slipway.spec import FRAMEWORKS, File, limits
from slipway.spec.rules import reserved_variables
from tests.jobs.workloads.launches import container_of, environment, make_launch, pod_of, process_of

ALL_ROLES = {"chief": {}, "worker": {"replicas": 2}, "ps": {}, "evaluator": {}}
POOL = Target(node_selector={"pool": "a100"})


def loaded_launch():
    spec = {
        "roles": {"chief": {}, "worker": {"replicas": 2, "gpus": 1}},
        "image": "ghcr.io/lab/model",
        "files": {"noise": File(random.Random(1).randbytes(2**20))},
        "secrets": ["TOKEN", {"name": "KEY", "path": "/keys/key.json"}],
    }
    return make_launch(
        spec,
        secrets={"TOKEN": "t$$ken-value", "KEY": "key-value", "OTHER": "unasked"},
        registry_logins={"ghcr.io": "me:pass-word", "quay.io": "me:unasked"},
        output_claim="kept",
        stop_grace=timedelta(minutes=2),
    )


def test_a_single_replica_has_its_name_without_a_service_unless_it_runs_ray():
    one = {"framework": "none", "command": ["train"], "roles": {"worker": {}}}
    (job,) = render(make_launch(one))
    pod = job["spec"]["template"]["spec"]
    (hosts,) = (variable["value"] for variable in pod["containers"][0]["env"] if variable["name"] == "SLIPWAY_HOSTS")
    assert hosts == f"{job['metadata']['name']}-0"  # the host name that Kubernetes gives an Indexed Job's pod
    assert pod["hostAliases"] == [{"ip": "127.0.0.1", "hostnames": ["k3x9d2abc-1-worker-0.k3x9d2abc-1"]}]
    *_, service, job = render(make_launch(one | {"framework": "ray"}))
    assert service["kind"] == "Service" and "hostAliases" not in job["spec"]["template"]["spec"]


def test_a_gang_is_a_service_and_a_suspended_indexed_job():
    service, job = render(make_launch())
    assert (service["spec"]["clusterIP"], service["spec"]["publishNotReadyAddresses"]) == ("None", True)
    template = job["spec"].pop("template")
    assert job["spec"] == {
        "suspend": True,
        "completionMode": "Indexed",
        "completions": 2,
        "parallelism": 2,
        "backoffLimitPerIndex": 0,
    }
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert template["spec"]["subdomain"] == service["metadata"]["name"]
    assert "initContainers" not in template["spec"]


def test_objects_come_before_those_that_use_them_and_all_are_labelled():
    objects = render(loaded_launch())
    assert [found["kind"] for found in objects] == ["ConfigMap"] * 2 + ["Secret"] * 2 + ["Service", "Job", "Job"]
    labels = {
        "slipway/job": "k3x9d2abc",
        "slipway/attempt": "1",
        "slipway/team": "vision",
        "slipway/installation": "here",
    }
    for found in objects:
        assert labels.items() <= found["metadata"]["labels"].items()
        assert found["metadata"]["namespace"] == "slipway-vision"
        assert len(json.dumps(found)) < 2**20
    assert objects[-1]["spec"]["template"]["metadata"]["labels"] == labels | {"slipway/role": "worker"}


def test_every_field_is_one_that_the_kubernetes_client_knows():
    gated = make_launch(pins=["a", ""], target=Target(zoned=True, capabilities=["IPC_LOCK"]))
    for found in [*render(loaded_launch()), *render(gated), *team_objects("slipway-vision", "vision", "here", {})]:
        model = getattr(client, f"V1{found['kind']}").from_dict(found)
        assert client.ApiClient().sanitize_for_serialization(model) == found


def test_a_pod_has_no_more_rights_than_it_needs():
    pod = pod_of(loaded_launch())
    assert (pod["automountServiceAccountToken"], pod["enableServiceLinks"]) == (False, False)
    assert (pod["serviceAccountName"], pod["terminationGracePeriodSeconds"]) == ("slipway-job", 120)
    assert not any(word in json.dumps(pod) for word in ("securityContext", "hostPath", "hostNetwork", "hostIPC"))


def test_every_mount_has_its_volume():
    pod = pod_of(loaded_launch())
    mounted = {mount["name"] for found in pod["containers"] + pod["initContainers"] for mount in found["volumeMounts"]}
    assert mounted == {volume["name"] for volume in pod["volumes"]}


def test_only_the_secrets_and_logins_that_the_job_uses_reach_the_cluster():
    values, logins = (
        {key: base64.b64decode(value).decode() for key, value in found["data"].items()}
        for found in render(loaded_launch())
        if found["kind"] == "Secret"
    )
    assert values == {"TOKEN": "t$$ken-value", "KEY": "key-value"}
    assert json.loads(logins[".dockerconfigjson"]) == {"auths": {"ghcr.io": {"auth": "bWU6cGFzcy13b3Jk"}}}


def test_shown_manifests_hold_no_secret_and_no_file():
    objects = render(loaded_launch())
    shown = json.dumps(redacted(objects))
    hidden = [value for found in objects for key in ("data", "binaryData") for value in found.get(key, {}).values()]
    assert len(hidden) == 5
    assert not any(value in shown for value in [*hidden, "ken-value", "pass-word"])
    assert "ken-value" not in repr(loaded_launch())


def test_a_claim_is_named_once_and_read_only_mounts_stay_so():
    mounts = [Mount("kept", "a/b", "/old", read_only=True), Mount("data", "", "/data", read_only=True)]
    pod = pod_of(make_launch(mounts=mounts, output_claim="kept"))
    claims = [volume["persistentVolumeClaim"] for volume in pod["volumes"] if "persistentVolumeClaim" in volume]
    assert claims == [{"claimName": "kept", "readOnly": False}, {"claimName": "data", "readOnly": True}]
    found = {m["mountPath"]: (m.get("subPath"), m.get("readOnly")) for m in pod["containers"][0]["volumeMounts"]}
    assert (found["/old"], found["/data"]) == (("a/b", True), (None, True))
    assert found[environment(pod["containers"][0])["SLIPWAY_OUTPUT_DIR"]] == ("k3x9d2abc", None)


def test_users_text_is_not_expanded():
    text = "$(SLIPWAY_ROLE) $$ $"
    process = process_of(container_of(make_launch({"command": [text], "args": [text], "env": {"A": text}})))
    assert (process["args"], process["env"]["A"]) == ([text, text], text)


def test_a_role_overrides_the_job():
    worker = {"image": "other", "command": ["b"], "args": [], "env": {"A": "role", "PYTHONUNBUFFERED": ""}}
    launch = make_launch(
        {"command": ["a"], "args": [1], "env": {"A": "job", "B": "job"}, "roles": {"chief": {}, "worker": worker}}
    )
    for role, expected in {
        "chief": ("trainer:1", ["a", "1"], "job", "1"),
        "worker": ("other", ["b"], "role", ""),
    }.items():
        container = container_of(launch, role)
        process = process_of(container)
        assert (
            container["image"],
            process["args"],
            process["env"]["A"],
            process["env"]["PYTHONUNBUFFERED"],
        ) == expected
        assert process["env"]["B"] == "job"


def test_a_program_without_the_wrapper_is_not_process_one():
    assert pod_of(make_launch())["shareProcessNamespace"]
    assert "command" not in container_of(make_launch())
    assert "shareProcessNamespace" not in pod_of(make_launch({"command": "a"}))


def test_resources_follow_the_pool_and_memory_is_a_limit_only_if_stated():
    target = Target(gpu_resource="amd.com/gpu", network=Network(resources={"rdma/ib": 1}), capabilities=["IPC_LOCK"])
    launch = make_launch({"roles": {"worker": {"gpus": 2, "memory": "2Gi"}, "ps": {}}}, target=target)
    worker, ps = container_of(launch), container_of(launch, "ps")
    assert worker["resources"]["limits"] == {"memory": "2048Mi", "rdma/ib": "1", "amd.com/gpu": "2"}
    assert worker["securityContext"] == {"capabilities": {"add": ["IPC_LOCK"]}}
    assert ps["resources"] == {"requests": {"cpu": "500m", "memory": "1024Mi"}}
    assert [environment(found).get("NVIDIA_VISIBLE_DEVICES") for found in (worker, ps)] == [None, "void"]


def placement(**fields):
    pod = pod_of(make_launch(**{"target": POOL} | fields))
    return {key: pod[key] for key in ("nodeSelector", "schedulingGates", "affinity") if key in pod}


def test_a_role_on_one_node_selects_it():
    assert placement(pins=["a", "a"]) == {"nodeSelector": {"pool": "a100", "kubernetes.io/hostname": "a"}}


def test_a_role_on_several_nodes_waits_to_be_pinned():
    assert placement(pins=["a", "b"]) == {"nodeSelector": {"pool": "a100"}, "schedulingGates": [{"name": GATE}]}
    assert pin_patch("b") == {"spec": {"schedulingGates": None, "nodeSelector": {"kubernetes.io/hostname": "b"}}}
    assert pin_patch("") == {"spec": {"schedulingGates": None}}


def test_unpinned_replicas_keep_to_one_zone_but_must_only_where_nodes_have_zones():
    assert placement(zone="z") == {"nodeSelector": {"pool": "a100", "topology.kubernetes.io/zone": "z"}}
    assert list(placement()["affinity"]["podAffinity"]) == ["preferredDuringSchedulingIgnoredDuringExecution"]
    zoned = placement(target=Target(zoned=True))
    assert list(zoned["affinity"]["podAffinity"]) == ["requiredDuringSchedulingIgnoredDuringExecution"]


def tf_config(launch, role, index=0):
    return json.loads(environment(container_of(launch, role), index)["TF_CONFIG"])


def test_tf_config_names_the_pods_as_kubernetes_does():
    assert tf_config(make_launch(), "worker", 1) == {
        "cluster": {"worker": ["k3x9d2abc-1-worker-0.k3x9d2abc-1:2222", "k3x9d2abc-1-worker-1.k3x9d2abc-1:2222"]},
        "task": {"type": "worker", "index": 1},
    }
    assert [found["metadata"]["name"] for found in render(make_launch())] == ["k3x9d2abc-1", "k3x9d2abc-1-worker"]


def test_only_the_evaluator_lists_the_evaluator():
    launch = make_launch({"roles": ALL_ROLES})
    assert [role for role in ALL_ROLES if "evaluator" in tf_config(launch, role)["cluster"]] == ["evaluator"]
    assert environment(container_of(launch, "chief"))["GRPC_FAIL_FAST"] == "use_caller"


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_largest_job_has_no_variable_that_linux_refuses(framework):
    launch = make_launch(
        {"framework": framework, "command": "train", "roles": {"worker": {"replicas": limits.MAX_REPLICAS}}},
        attempt=99999,
    )
    assert max(len(f"{name}={value}") for name, value in environment(container_of(launch)).items()) < 128 * 1024


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_spec_can_override_only_the_variables_that_are_mere_defaults(framework):
    variables = environment(container_of(make_launch({"framework": framework, "command": "train"})))
    defaults = {"PYTHONUNBUFFERED", "PET_NPROC_PER_NODE", "LOCAL_RANK", "RAY_AUTH_MODE", "JAX_LOCAL_DEVICE_IDS"}
    assert variables.keys() - reserved_variables(framework) <= defaults


def test_torchrun_starts_a_process_for_each_gpu():
    launch = make_launch({"framework": "pytorch", "roles": {"worker": {"replicas": 3, "gpus": 4}}})
    variables = environment(container_of(launch), 2)
    assert [variables[f"PET_{name}"] for name in ("NNODES", "NPROC_PER_NODE", "NODE_RANK")] == ["3", "4", "2"]
    assert "LOCAL_RANK" not in variables


@pytest.mark.parametrize(("privileged", "level"), [(False, "baseline"), (True, "privileged")])
def test_a_team_has_a_guarded_namespace_and_its_own_identity(privileged, level):
    namespace, account, policy = team_objects("slipway-vision", "vision", "here", {"role": "r"}, privileged)
    assert namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == level
    assert account["metadata"]["annotations"] == {"role": "r"}
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": {}}]}]
