"""Jobs that print, are followed, are looked at and end in each way. No process may grow."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.figures import PROCESSES, megabytes
from tests.e2e.jobs import workers

_PRINTS = 'for n in $(seq 20); do echo "step=$n loss=0.$n"; sleep 0.1; done'
_ENDS = {"succeeded": "exit 0", "failed": "exit 1", "cancelled": "sleep 600"}


def run(rig, submit, minutes=8):
    sandbox, began, samples = rig.sandbox, time.monotonic(), {}
    pids = {name: sandbox.pid(name) for name in PROCESSES}  # a process that was restarted would hide its growth

    def work(ending):
        for done in itertools.count():
            if time.monotonic() > began + minutes * 60:
                return done
            job = submit(f"{_PRINTS}; {_ENDS[ending]}", on="onprem", roles=workers(1))
            with sandbox.api().stream("GET", f"jobs/{job.id}/stream/") as response:
                for line in response.iter_lines():
                    if ending == "cancelled" and "step=" in line:
                        job.post("cancel")
                        break
            job.reach(ending)
            job.get("metrics/")
            sandbox.api().get("jobs/", params={"limit": 20}).raise_for_status()

    with ThreadPoolExecutor(3) as threads:
        counts = threads.map(work, _ENDS)
        for minute in (minutes * quarter / 4 for quarter in range(1, 5)):
            time.sleep(max(began + minute * 60 - time.monotonic(), 0))  # the length of the measurement
            samples[f"minute_{minute:g}"] = {name: _holdings(pid) for name, pid in pids.items()}
        return samples | {"jobs": sum(counts)}


def _holdings(pid):
    files, threads = (len(os.listdir(f"/proc/{pid}/{folder}")) for folder in ("fd", "task"))  # noqa: PTH208
    return f"{megabytes(pid)} MB, {files} files, {threads} threads"
