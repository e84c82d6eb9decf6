"""How many logs one watcher keeps up with. The follower and PostgreSQL are real; a small server stands in for pods."""

import asyncio
import json
import multiprocessing
import socket
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from django.db.models import Min
from django.utils import timezone

from jobs.kube.client import Api
from jobs.models import LogChunk, Replica
from jobs.scheduling.passes import run_pass
from jobs.submission import submitting
from jobs.watcher.follower import Follower
from tests.e2e.waiting import wait_for
from tests.factories import make_pool, make_team, make_user


def run(seconds=15, logs=2000):
    make_pool(nodes=100)
    user = make_user("vision-user", make_team())
    for _ in range(logs // 250):
        roles = {"worker": {"replicas": 250, "gpus": 0, "cpu": "10m", "memory": "8Mi"}}
        submitting.submit({"name": "a", "image": "a", "roles": roles}, user)
    run_pass()
    assert Replica.objects.count() == logs
    Replica.objects.update(log_open=True, alive=True, pod_name="pod")
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.get_context("fork").Process(target=_serve, args=[listener], daemon=True).start()
        api = Api(file=_kubeconfig(Path(folder), f"http://127.0.0.1:{listener.getsockname()[1]}"))
        return {"logs": logs} | _measure(api, logs, seconds)


def _measure(api, count, seconds):
    ids, began = list(Replica.objects.order_by("pk").values_list("pk", flat=True)[:count]), timezone.now()
    with Follower(api) as follower:
        follower.follow(ids)
        wait_for(lambda: Replica.objects.filter(printed_at__gt=began).count() == count, 300, every=1)
        time.sleep(seconds)  # the length of the measurement
        last = LogChunk.objects.filter(replica__in=ids).order_by("replica_id", "-pk").distinct("replica_id")
        # A chunk's first line has waited longest.
        lags = [at.timestamp() - float(text.split()[0]) for at, text in last.values_list("replica__printed_at", "text")]
        silence = timezone.now() - Replica.objects.filter(pk__in=ids).aggregate(oldest=Min("printed_at"))["oldest"]
    return {
        "longest_silence_s": round(silence.total_seconds(), 1),
        "median_lag_s": round(statistics.median(lags), 2),
        "worst_lag_s": round(max(lags), 2),
    }


def _serve(listener):
    async def print_each_second(_, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        while not writer.is_closing():
            writer.write(f"{datetime.now(UTC):%FT%T.%f}000Z {time.time()} loss=0.5\n".encode())
            await asyncio.sleep(1)

    async def serve():
        await (await asyncio.start_server(print_each_second, sock=listener, backlog=4096)).serve_forever()

    asyncio.run(serve())


def _kubeconfig(folder, server):
    parts = {"cluster": {"server": server}, "user": {"token": "none"}, "context": {"cluster": "a", "user": "a"}}
    config = {"current-context": "a"} | {f"{kind}s": [{"name": "a", kind: part}] for kind, part in parts.items()}
    (path := folder / "kubeconfig").write_text(json.dumps(config))
    return str(path)
