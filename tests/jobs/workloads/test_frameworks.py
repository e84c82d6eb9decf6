import base64

import pytest

from jobs.workloads import render
from tests.jobs.workloads.launches import container_of, environment, make_launch

RAY = {"framework": "ray", "command": ["python", "train.py"]}


@pytest.mark.parametrize("framework", ["tensorflow", "pytorch", "jax", "none"])
def test_without_a_shell_grpc_bypasses_a_proxy_for_peers_and_no_proxy_is_left_alone(framework):
    variables = environment(container_of(make_launch({"framework": framework, "env": {"no_proxy": "a,b"}})))
    assert {".k3x9d2abc-1", "localhost", "a", "b"} <= set(variables["no_grpc_proxy"].split(","))
    assert variables["no_proxy"] == "a,b"
    assert "NO_PROXY" not in variables


def test_a_single_jax_replica_reaches_itself_past_a_proxy():
    variables = environment(container_of(make_launch({"framework": "jax", "roles": {"worker": {}}})))
    assert variables["JAX_COORDINATOR_ADDRESS"].partition(":")[0] in variables["no_grpc_proxy"].split(",")


def test_a_job_with_no_peers_gets_no_proxy_variable():
    assert "no_grpc_proxy" not in environment(container_of(make_launch({"roles": {"worker": {}}})))


def test_jax_is_told_all_of_the_replicas_gpus():
    launch = make_launch({"framework": "jax", "roles": {"worker": {"gpus": 4}}})
    assert environment(container_of(launch))["JAX_LOCAL_DEVICE_IDS"] == "0,1,2,3"


def test_a_jax_job_with_a_shell_gets_no_variable_that_jax_warns_of_as_a_proxy():
    variables = environment(container_of(make_launch({"framework": "jax", "command": "python train.py"})))
    assert [name for name in variables if "_proxy" in name.lower()] == []


def test_the_chief_is_the_ray_head_of_every_role():
    launch = make_launch(RAY | {"roles": {"chief": {}, "worker": {"replicas": 2}, "evaluator": {}}})
    addresses = {environment(container_of(launch, role))["RAY_ADDRESS"] for role in launch.roles}
    assert addresses == {"k3x9d2abc-1-chief-0.k3x9d2abc-1:6379"}


def test_rays_token_is_only_in_the_attempts_secret():
    objects = render(make_launch(RAY, token="s3cret"))
    (secret,) = [found for found in objects if found["kind"] == "Secret"]
    assert base64.b64decode(secret["data"]["RAY_AUTH_TOKEN"]) == b"s3cret"
    assert "s3cret" not in str(objects)
