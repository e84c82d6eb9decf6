"""From a request until both programs of a gang run, behind their start barrier. The baseline has no barrier."""

import time
from datetime import datetime

from tests.benchmarks.figures import compared
from tests.benchmarks.rig import NAMESPACE
from tests.e2e.jobs import workers
from tests.e2e.waiting import wait_for

PROGRAM = ["sh", "-c", "echo started; sleep 5"]


def run(rig, submit, rounds=12):
    plain, ours = [], []
    submit(["true"], workers(2)).reach("succeeded")  # warms connections and imports
    for _ in range(rounds):
        plain.append(_time(rig, "plain", lambda: rig.create_plain_gang(PROGRAM)))
        rig.remove_plain()
        ours.append(_time(rig, "slipway/job", lambda: submit(PROGRAM, workers(2), on="onprem").id))
        submit.close()  # waits until it has ended
    (plain_programs, plain_pods), (programs, pods) = zip(*plain, strict=True), zip(*ours, strict=True)
    return {
        "programs_run_against_plain_pods_running": compared(programs, plain_pods),
        "programs_run": compared(programs, plain_programs),
        "pods_running": compared(pods, plain_pods),
    }


def _time(rig, label, create):
    """Until both programs have printed, by their nodes' clock, which is the host's; and until both pods say Running."""
    rig.await_calm()
    began, began_at = time.perf_counter(), time.time()
    name = create()
    running = rig.when(name, "Running", 2) - began
    pods = f"/api/v1/namespaces/{NAMESPACE}/pods"

    def printed_at(pod):
        log = f"{pods}/{pod['metadata']['name']}/log?timestamps=true"
        lines = wait_for(lambda: [line for line in rig.cluster.get(log).text.split("\n") if "started" in line])
        return datetime.fromisoformat(lines[0].split()[0]).timestamp()

    found = rig.cluster.get(pods, params={"labelSelector": f"{label}={name}"}).json()["items"]
    printed = max(map(printed_at, found)) - began_at
    rig.when(name, "Succeeded", 2)
    return printed, running
