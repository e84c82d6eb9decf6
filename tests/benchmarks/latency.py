"""From a request to its pods, and from freed GPUs to the next job's pods."""

import time

from tests.benchmarks.figures import compared
from tests.e2e.admin import changed
from tests.e2e.jobs import workers


def run(rig, submit, rounds=20):
    plain, request, handover = [], [], []
    with changed(rig.sandbox, "quotas_quota", guarantee=2, limit=2):
        submit(["true"], workers(2)).reach("succeeded")  # warms connections and imports
        for _ in range(rounds):
            plain.append(rig.time_plain())
            rig.await_calm()
            began = time.perf_counter()
            first = submit(["sleep", "1"], workers(2))
            request.append(rig.when(first.id, "existing", 2) - began)
            second = submit(["true"], workers(2))
            handover.append(rig.when(second.id, "existing", 2) - rig.when(first.id, "Succeeded", 2))
            for job in (first, second):
                job.reach("succeeded")
    return {"request_to_pods": compared(request, plain), "pod_end_to_next_pods": compared(handover, plain)}
