"""A forwarded port's throughput each way, and its time for a short connection, beside `kubectl port-forward`'s."""

import re
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager

from portal.sandbox.processes import tethered
from tests.benchmarks.figures import compared
from tests.e2e.jobs import workers

MIB = 2**20
SERVER = """
import socket, struct
listener, block = socket.create_server(("127.0.0.1", 8000)), memoryview(bytes(2**20))
print("listening", flush=True)
while True:
    with listener.accept()[0] as connection, connection.makefile("rb") as incoming:
        up, down = struct.unpack("!QQ", incoming.read(16))
        while up:
            up -= len(incoming.read(min(up, len(block))))
        while down:
            down -= connection.send(block[:down])
"""


def run(rig, submit, rounds=7, size=128 * MIB):
    sandbox = rig.sandbox
    job = submit(["python", "-c", SERVER], workers(), image=sandbox.image, on="onprem")
    job.prints("listening")
    env = sandbox.signed_in()
    pod = job.pod()["metadata"]
    kubectl = sandbox.kubectl_command("onprem")
    with (
        _forwarding([*sandbox.COMMAND, "port-forward", job.id, ":8000"], env) as ours,
        _forwarding([*kubectl, "port-forward", f"--namespace={pod['namespace']}", pod["name"], ":8000"], env) as theirs,
    ):

        def in_turn(up, down, times):
            rig.await_calm()
            return zip(*((_time(ours, up, down), _time(theirs, up, down)) for _ in range(times)), strict=True)

        figures = {"short_connection": compared(*in_turn(1, 1, 30))}
        for name, up, down in (("download", 1, size), ("upload", size, 1)):
            slipway, baseline = map(statistics.median, in_turn(up, down, rounds))
            figures[name] = {
                "mib_per_s": round(size / MIB / slipway),
                "baseline_mib_per_s": round(size / MIB / baseline),
                "time_ratio": round(slipway / baseline, 2),
            }
    return figures


@contextmanager
def _forwarding(command, env):
    with tethered(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
        finally:
            process.terminate()


def _time(port, up, down):
    payload, buffer, began = up.to_bytes(8) + down.to_bytes(8) + bytes(up), bytearray(MIB), time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(payload)
        while down:
            received = connection.recv_into(buffer)
            assert received, "The answer was cut short."
            down -= received
        return time.perf_counter() - began
