"""Takes an attempt's stacks and stores them."""

import json
from collections import defaultdict
from collections.abc import Sequence

from jobs import lifecycle
from jobs.clusters.connections import connect, namespace_name
from jobs.coordination.database import release_connection
from jobs.gateway.gate import NotRunning
from jobs.kube.client import Api
from jobs.models import Attempt, Job, Replica, StackDump
from jobs.stacks import answers, asking, grouping
from quotas import audit
from quotas.models import Viewer
from slipway.slowdown import stretched

TAKEN = "stacks_taken"  # the code of the event
_TIMEOUT_SECONDS = stretched(30)
_HANG_TIMEOUT_SECONDS = stretched(15)  # less than the reconciler's claim on the attempt
_MAX_GROUPS = 40
_MAX_DUMPS = 10  # of an attempt: this many that people asked for, and as many of hangs
_PROBLEMS = {
    "no_hook": "A Python process started without Slipway's hook. Its command replaces PYTHONPATH, uses -I, -E or -S, "
    "or is a list that starts with another program; or its Python is older than 3.8.",
    "stopped": "A Python process is stopped, by a signal or a debugger.",
    "no_answer": "A Python process did not answer. It may hold the GIL while it waits for a disk or a driver.",
}


def take(job: Job, user: Viewer) -> StackDump:
    """It lets nobody into a pod, so whoever may cancel the job may do this."""
    attempt = job.changeable_by(user).attempts.filter(ended_at=None).select_related("pool__cluster").first()
    replicas = list(attempt.replicas.defer("log_cursor")) if attempt else []
    if not attempt or not any(replica.is_enterable for replica in replicas):
        raise NotRunning(f"The job is {job.state} and none of its replicas runs, so it has no stacks to take.")
    audit.record(job, "stacks", "", f"taken of attempt {attempt.number}")
    lifecycle.note_access(job, TAKEN, f"{user} took its stacks.")
    return _take(connect(attempt.pool.cluster), attempt, replicas, _TIMEOUT_SECONDS, user)


def take_at_hang(api: Api, attempt: Attempt, replicas: Sequence[Replica]) -> StackDump:
    return _take(api, attempt, replicas, _HANG_TIMEOUT_SECONDS)


def _take(
    api: Api, attempt: Attempt, replicas: Sequence[Replica], timeout: float, user: Viewer | None = None
) -> StackDump:
    running = [replica for replica in replicas if replica.is_enterable]
    namespace = namespace_name(attempt.job.team.slug)
    release_connection()
    outputs = asking.ask(api, namespace, [r.pod_name for r in running], timeout)
    secrets, processes = json.loads(attempt.masks or "[]"), []
    problems = defaultdict[str, list[str]](list)
    for replica, output in zip(running, outputs, strict=True):
        if isinstance(output, asking.NoStacks):
            problems[str(output)].append(replica.name)
        elif (found := answers.read(output, replica.name, secrets)) is None:
            problems["Its container printed something other than stacks."].append(replica.name)
        elif not found:
            problems["No Python process runs in it."].append(replica.name)
        else:
            processes += found
            for problem in sorted({process.problem for process in found} - {""}):
                problems[_PROBLEMS[problem]].append(replica.name)
    for replica in replicas:
        if not replica.is_enterable:  # a rank that has left is a cause of hangs too
            problems[f"It does not run: its state is {replica.state}."].append(replica.name)
    groups = grouping.group(processes)
    dump = attempt.stack_dumps.create(
        taken_by_id=user.pk if user else None,
        groups=groups[:_MAX_GROUPS],
        omitted_groups=len(groups[_MAX_GROUPS:]),
        problems=[{"replicas": names, "message": message} for message, names in problems.items()],
    )
    alike = attempt.stack_dumps.filter(taken_by__isnull=user is None)
    StackDump.objects.filter(pk__in=alike.values("pk")[_MAX_DUMPS:]).delete()
    return dump
