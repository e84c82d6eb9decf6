"""What an idle portal costs."""

import time

from tests.benchmarks.figures import PROCESSES, cpu_seconds


def run(rig, _, seconds=60):
    rig.await_calm()
    before = {name: cpu_seconds(rig.sandbox.pid(name)) for name in PROCESSES}
    time.sleep(seconds)  # the length of the measurement
    used = {name: cpu_seconds(rig.sandbox.pid(name)) - start for name, start in before.items()}
    used["all"] = sum(used.values())
    return {"per_cent_of_a_core": {name: round(part / seconds * 100, 1) for name, part in used.items()}}
