"""From a key to its echo, through `slipway exec -it` and through `kubectl exec -it`, in the same pod."""

import time

from tests.benchmarks.figures import compared
from tests.e2e.jobs import workers
from tests.e2e.terminals import in_terminal

ECHO = ["-it", "--", "sh", "-c", "stty raw -echo; echo ready; exec cat"]
PAUSE = 0.02  # between keys, so that each finds the processes asleep, as a typist's does


def run(rig, submit, rounds=500):
    sandbox, job = rig.sandbox, submit(["sleep", "3600"], workers(gpus=0), on="onprem")
    job.reach("running")
    pod = job.pod()["metadata"]
    kubectl = sandbox.kubectl_command("onprem")
    with (
        in_terminal([*sandbox.COMMAND, "exec", job.id, *ECHO], sandbox.signed_in()) as ours,
        in_terminal([*kubectl, "exec", f"--namespace={pod['namespace']}", pod["name"], *ECHO]) as theirs,
    ):
        times = {ours: [], theirs: []}
        for terminal in times:
            terminal.expect("ready")
        rig.await_calm()
        for _ in range(rounds):
            for terminal, taken in times.items():
                time.sleep(PAUSE)
                began = time.perf_counter()
                terminal.type("x")
                terminal.expect("x")
                taken.append(time.perf_counter() - began)
    return {"round_trip": compared(times[ours], times[theirs])}
