"""What one user's load does to a quiet user, who asks for `me/` twenty times a second. No cluster takes part."""

import json
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import cycle
from multiprocessing import get_context

import httpx
from django.conf import settings
from django.db import connection
from django.test import Client

from jobs import lifecycle
from jobs.coordination import wakeups
from jobs.models import Installation, LogChunk, MetricPoint
from jobs.submission import sweeps
from portal.accounts import tokens
from portal.sandbox.processes import tethered
from slipway.spec.limits import MAX_DOCUMENT_BYTES, MAX_FILES
from tests.benchmarks.figures import children, compared, megabytes
from tests.benchmarks.quiet_user import poll
from tests.e2e.waiting import wait_for
from tests.factories import make_pool, make_team, make_user
from tests.jobs.api.rows import queued, replica_of, running, spec
from tests.jobs.scheduling.rows import unsaved
from tests.server import own_services, start_a_subprocess, web_process

_FORM = {"name": "Typing", "image": "busybox", "roles.worker.replicas": "1", "roles.worker.gpus": "1"}


def run(seconds=8, queue=5000, log_megabytes=37):
    make_pool()
    busy, quiet = make_user("busy", team := make_team()), make_user("quiet", make_team("speech"))
    job = running(busy)
    _fill(replica_of(job), log_megabytes)
    with (
        web_process(SLIPWAY_LOG_LEVEL="ERROR") as (url, web),
        _client(url, busy) as http,
        ProcessPoolExecutor(1, get_context("spawn")) as apart,  # or the senders' threads would delay the quiet user
    ):
        probe = partial(apart.submit, poll, url, tokens.issue(quiet, "bench"))
        measure = partial(_measure, probe, web.pid, seconds)
        start_a_subprocess(url)
        probe(1).result()

        def get(path, **parameters):
            return lambda: http.get(f"/api/v1/jobs/{job.pk}/{path}", params=parameters)

        def post(document):
            body, headers = json.dumps(document).encode(), {"Content-Type": "application/json"}
            return lambda: http.post("/api/v1/jobs/", content=body, headers=headers)

        files = {f"src/{number}.py": f"value = {number}\n" * 20 for number in range(MAX_FILES)}
        figures = {
            "12_searches": measure([get("logs/search/", text=text) for text in ("损失", "->")] * 6),
            "20_bodies_of_2000_files": measure([post(spec(files=files))] * 20),
            "20_bodies_of_99900_values": measure([post(spec(args=["a"] * 99_900))] * 20),
            "40_refused_bodies": measure([post(spec(unknown="x" * (MAX_DOCUMENT_BYTES - 1000)))] * 40),
            "10_metrics": measure([get("metrics/", points=100_000)] * 10),
            "10_job_pages": measure([lambda: http.get(job.get_absolute_url())] * 10),
            "12_logs_with_timestamps": measure([get("logs/", timestamps=True)] * 12),
        }
        cancels = cycle([f"/api/v1/jobs/{queued(busy).pk}/cancel/" for _ in range(8)])
        figures["redis_paused"] = measure([lambda: http.post(next(cancels))], pause=seconds / 8, during=_redis_paused)
        grid = {"job": spec(), "grid": {"A": list(range(250))}}
        cancels = [f"/api/v1/sweeps/{sweeps.submit(grid, busy).pk}/cancel/" for _ in range(10)]
        figures["30_lists"] = measure([lambda: http.get("/api/v1/jobs/")] * 30)
        figures["10_cancelled_sweeps"] = measure([partial(http.post, path) for path in cancels])
        lifecycle.enqueue([unsaved(team, busy, 1, 4) for _ in range(queue)])
        with _worker():
            figures[f"typing_beside_{queue}_jobs"] = measure(
                [partial(http.post, "/jobs/new/preview/", data=_FORM)], pause=0.3
            )  # the form's delay
    return figures


def _measure(probe, pid, seconds, requests, pause=0, during=nullcontext):
    """Each of the requests is sent over and over by a thread of its own, which obeys Retry-After."""
    usual, _ = probe(seconds / 2).result()
    done, answers, peak, processes = threading.Event(), [], 0, [pid, *children(pid)]

    def repeat(request):
        while not done.is_set():
            answers.append(((response := request()).status_code, response.elapsed.total_seconds()))
            done.wait(int(response.headers.get("Retry-After", 0)) or pause)

    with during(), ThreadPoolExecutor(len(requests)) as threads:
        beside, senders = probe(seconds), [threads.submit(repeat, request) for request in requests]
        beside.add_done_callback(lambda _: done.set())
        while not all(sender.done() for sender in senders):
            peak = max(peak, sum(map(megabytes, processes)))
            time.sleep(0.05)
    for sender in senders:
        sender.result()
    times, statuses = beside.result()
    quiet = compared(times, usual)
    return {
        "quiet_p95_ms": quiet["p95_ms"],
        "usual_p95_ms": quiet["baseline_p95_ms"],
        "ratio": round(quiet["p95_ms"] / quiet["baseline_p95_ms"], 1),
        "quiet_statuses": Counter(statuses),
        "busy_statuses": Counter(status for status, _ in answers),
        "busy_slowest_s": round(max(took for _, took in answers), 1),
        "web_peak_megabytes": megabytes(pid, "VmHWM"),
        "with_subprocesses_megabytes": peak,
    }


def _fill(replica, log_megabytes):
    """A log, and 20 curves of 5,000 points."""
    text = "".join(f"step {number:6} - loss: 0.4312 - accuracy: 0.8125 - rate: 1e-04\n" for number in range(1000))
    offsets = range(0, log_megabytes * 10**6, len(text))
    times = struct.pack("<q", time.time_ns()) * 1000
    LogChunk.objects.bulk_create(
        (LogChunk(replica=replica, offset=at, text=text, times=times, is_parsed=True) for at in offsets), 50
    )
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {MetricPoint._meta.db_table} (replica_id, name, step, value) "
            "SELECT %s, 'curve_' || curve, step, random() "
            "FROM generate_series(1, 20) curve, generate_series(1, 5000) step",
            [replica.pk],
        )
        cursor.execute("ANALYZE")


def _client(url, user):
    """With a token for the API, and a session for the pages."""
    (browser := Client()).force_login(user)
    session = browser.cookies[settings.SESSION_COOKIE_NAME].value
    cookies = {f"slipway_session{httpx.URL(url).port}": session, "csrftoken": "a" * 32}
    headers = {"Authorization": f"Bearer {tokens.issue(user, 'bench')}", "X-CSRFToken": "a" * 32}
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.Client(base_url=url, headers=headers, cookies=cookies, limits=limits, timeout=180, trust_env=False)


@contextmanager
def _redis_paused():
    pid = wakeups.redis().info("server")["process_id"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def _worker():
    """It answers the previews."""
    command = [sys.executable, "manage.py", "serve", "worker"]
    env = os.environ | own_services() | {"SLIPWAY_LOG_LEVEL": "ERROR"}
    before = Installation.get().scheduled_at
    with tethered(command, env=env, cwd=settings.ASSETS, stdout=subprocess.DEVNULL) as process:
        try:
            wakeups.schedule()
            wait_for(lambda: Installation.get().scheduled_at != before, 300)
            yield
        finally:
            process.kill()
