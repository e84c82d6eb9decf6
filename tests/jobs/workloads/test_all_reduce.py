"""Real PyTorch and JAX, in two local processes, told only what the manifests say. Host names become loopback.

These run where torch or jax is installed, or with ALL_REDUCE_PYTHON set to another Python that has them.
"""

import os
import socket
import subprocess
import sys

import pytest

from tests.jobs.workloads.launches import container_of, make_launch, process_of

PYTHON = os.environ.get("ALL_REDUCE_PYTHON", sys.executable)
TORCH = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} has {int(total)}")
dist.destroy_process_group()
"""
JAX = """
import os, jax, numpy
jax.distributed.initialize(
    num_processes=int(os.environ["JAX_NUM_PROCESSES"]), process_id=int(os.environ["JAX_PROCESS_ID"])
)
total = jax.pmap(lambda x: jax.lax.psum(x, "i"), axis_name="i")(numpy.array([jax.process_index() + 1]))
print(f"rank {jax.process_index()} of {jax.process_count()} has {int(numpy.asarray(total.addressable_data(0)).sum())}")
"""
PROGRAMS = {
    "env://": ("pytorch", "torch", TORCH, []),
    "torchrun": ("pytorch", "torch", TORCH, ["-m", "torch.distributed.run"]),
    "jax": ("jax", "jax", JAX, []),
}


def on_loopback(process, launch, port):
    host = launch.hosts("chief", "worker")[0]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "JAX_PLATFORMS": "cpu"}
    for name, value in process["env"].items():
        if name.endswith("MASTER_PORT"):
            value = str(port)
        elif value.partition(":")[0] == host:
            value = f"127.0.0.1:{port}" if ":" in value else "127.0.0.1"
        variables[name] = value
    return process | {"env": variables}


@pytest.mark.parametrize("roles", [{"worker": {"replicas": 2}}, {"chief": {}, "worker": {}}], ids=["workers", "chief"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_two_replicas_add_up_their_numbers(start, tmp_path, program, roles):
    framework, module, source, launcher = PROGRAMS[program]
    if subprocess.run([PYTHON, "-c", f"import {module}"], capture_output=True).returncode:
        pytest.skip(f"{module} is not installed; set ALL_REDUCE_PYTHON to a Python that has it")
    (tmp_path / "reduce.py").write_text(source)
    launch = make_launch({"framework": framework, "roles": roles, "command": [PYTHON, *launcher, "reduce.py"]})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    processes = [
        start(on_loopback(process_of(container_of(launch, replica.role), replica.index), launch, port))
        for replica in reversed(launch.replicas)
    ]
    for rank, process in enumerate(reversed(processes)):
        assert f"rank {rank} of 2 has 3" in process.stdout.read()
        assert process.wait() == 0
