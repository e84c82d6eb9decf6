"""A pass after ten changes against a whole pass, on PostgreSQL with 7,500 simulated nodes. See `scheduling_load`."""

import os
import time
from collections import defaultdict

from jobs.scheduling.cache import Cache
from jobs.scheduling.passes import run_pass
from tests.benchmarks.figures import compared
from tests.benchmarks.scheduling_load import Load

TEAMS = int(os.environ.get("SLIPWAY_BENCH_TEAMS", "1000"))


def run(rounds=9):
    load = Load(TEAMS)
    while_reclaiming = _compare(load, 3)
    load.settle()
    return {"settled": _compare(load, rounds), "while_many_reclaim": while_reclaiming} | load.counts()


def _compare(load, rounds):
    seconds = defaultdict(list)
    for _ in range(rounds):
        cache = Cache()
        for name in ("whole", "timed", "woken"):
            load.change_ten()
            began = time.perf_counter()
            run_pass(cache, explain_long_queue=name != "woken")
            seconds[name].append(time.perf_counter() - began)
    return {name: compared(seconds[name], seconds["whole"], digits=2) for name in ("woken", "timed")}
