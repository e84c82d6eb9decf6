"""How much later than Kubernetes itself a portal stream tells of a change or a line, alone and among 2,000."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from tests.benchmarks.figures import compared, megabytes
from tests.benchmarks.rig import NAMESPACE
from tests.e2e.admin import changed, sql

LINES = 4
_SCRIPT = f'sleep 2; for n in $(seq {LINES}); do echo "mark-$n"; sleep 0.4; done'


def run(rig, submit, rounds=5, streams=2000):
    figures = {"alone": _measure(rig, submit, rounds)}
    with _open_streams(rig.sandbox, submit, streams):
        figures[f"among_{streams}"] = _measure(rig, submit, rounds)
    return figures


def _measure(rig, submit, rounds):
    plain, changes, lines = [], [], []
    for _ in range(rounds):
        plain.append(rig.time_plain())
        job = submit(_SCRIPT)
        with ThreadPoolExecutor(1) as thread:
            told = thread.submit(_arrivals, rig.sandbox.api(), f"jobs/{job.id}/stream/")
            running = rig.when(job.id, "Running", 1)
            pods = f"/api/v1/namespaces/{NAMESPACE}/pods"
            (pod,) = rig.cluster.get(pods, params={"labelSelector": f"slipway/job={job.id}"}).json()["items"]
            printed = _arrivals(rig.cluster, f"{pods}/{pod['metadata']['name']}/log?follow=true")
        changes.append(_first(told.result(), '"running"') - running)
        marks = [f"mark-{number + 1}" for number in range(LINES)]
        lines += [_first(told.result(), mark) - _first(printed, mark) for mark in marks]
    connections = sql(rig.sandbox, "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'")
    return {
        "pod_change": compared(changes, plain),
        "log_line": compared(lines, plain),
        "database_connections": connections[0]["count"],
        "web_megabytes": megabytes(rig.sandbox.pid("web")),
    }


def _arrivals(client, url):
    with client.stream("GET", url) as response:
        return [(time.perf_counter(), line) for line in response.iter_lines()]


def _first(arrivals, words):
    return next(at for at, line in arrivals if words in line)


@contextmanager
def _open_streams(sandbox, submit, count):
    """On twenty jobs that wait, of a paused team."""
    url, token = urlsplit(sandbox.url), sandbox.users["speech-user"]["token"]
    with changed(sandbox, "quotas_team", "slug = 'speech'", paused=True), ExitStack() as stack:
        jobs = [submit(user="speech-user") for _ in range(20)]
        for number in range(count):
            connection = stack.enter_context(socket.create_connection((url.hostname, url.port), timeout=30))
            head = f"GET /api/v1/jobs/{jobs[number % 20].id}/stream/ HTTP/1.1\r\nHost: {url.netloc}\r\n"
            connection.sendall(f"{head}Authorization: Bearer {token}\r\n\r\n".encode())
            assert connection.recv(4096).startswith(b"HTTP/1.1 200")
        yield
        for job in jobs:
            job.post("cancel")
