"""Finds or starts the one pod that reads a job's outputs, for any number of web processes."""

import io
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress

from jobs.coordination.database import release_connection
from jobs.coordination.locks import try_lock
from jobs.kube import helper_pods, readers
from jobs.kube.errors import ClusterError
from jobs.kube.helper_pods import HelperPods
from jobs.kube.readers import Declined, Reader
from jobs.models import Job, VolumeClaim
from jobs.storage import outputs
from jobs.storage.outputs import Busy, NoOutputs, Unavailable
from slipway.slowdown import stretched
from slipway.text import clip

MAX_READERS = 8  # of one team on one cluster
_LOCK_TIMEOUT = stretched(60)


@contextmanager
def request(job: Job, command: str, *arguments: str, about: str) -> Iterator[io.BufferedReader]:
    """The output of one of reader.sh's commands. `about` is the path to name if it is missing."""
    if outputs.is_yet_to_run(job):
        raise outputs.missing(about)
    failed: list[Reader] = []
    with ExitStack() as stack:
        while True:
            reader = reader_for(job, failed)
            try:
                output = stack.enter_context(reader.request(command, *arguments))
                break
            except (Declined, ClusterError) as error:
                if isinstance(error, Declined) and error.answer != "gone":
                    raise _refusal(error.answer, about) from None
                if len(failed) == 2:
                    raise Unavailable(f"The pod that reads the outputs does not answer: {error}") from error
                failed.append(reader)  # it has just ended, or its node has gone
        try:
            yield output
        except ClusterError as error:
            raise Unavailable(f"Reading the outputs broke off: {error}") from error


def reader_for(job: Job, failed: Collection[Reader]) -> Reader:
    """One that runs, wherever that is. Else on the first cluster that starts one, since another may not."""
    places, failures = outputs.places(job), []
    for _, pods in places:
        with suppress(ClusterError):
            if (running := _of_job(job, readers.existing(pods), failed)) and running.is_running:
                return running
    for claim, pods in places:
        try:
            pods.namespace.prepare(pods.api)
            reader = _find_or_create(job, claim, pods, failed)
            if not reader.is_running:
                pods.await_running(reader.pod)
            return reader
        except ClusterError as error:
            failures.append(f"The outputs cannot be read on {claim.cluster}: {error}")
    raise Unavailable(" ".join(failures))


def _of_job(job: Job, present: list[Reader], failed: Collection[Reader]) -> Reader | None:
    return next((reader for reader in present if reader.job_id == job.pk and reader not in failed), None)


def _find_or_create(job: Job, claim: VolumeClaim, pods: HelperPods, failed: Collection[Reader]) -> Reader:
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while not (reader := _of_job(job, readers.existing(pods), failed)):
        try:
            with try_lock(f"readers {claim.cluster_id} {job.team_id}") as held:
                if held:
                    present = readers.existing(pods)
                    return _of_job(job, present, failed) or _create(job, claim, pods, present)
        finally:
            release_connection()
        if time.monotonic() > deadline:
            raise ClusterError("Another request is still starting a pod.")
        time.sleep(0.2)
    return reader


def _create(job: Job, claim: VolumeClaim, pods: HelperPods, present: list[Reader]) -> Reader:
    """An idle reader makes way for a new one, and never holds a place that a ResourceQuota is short of."""
    has_room, count = helper_pods.has_room(pods.api, pods.namespace.name), len(present)
    for reader in reversed(present):
        if count >= MAX_READERS or not has_room:
            with suppress(ClusterError):  # it is still starting
                count -= reader.retire()
    if count >= MAX_READERS:
        raise Busy(f"The outputs of {MAX_READERS} of the team's jobs are being read, which is the limit.")
    return readers.create(pods, job.pk, claim.claim_name, is_brief=not has_room)


def _refusal(answer: str, path: str) -> Exception:
    if answer == "busy":
        return Busy(f"{readers.MAX_REQUESTS} requests are reading this job's outputs, which is the limit.")
    if answer == "folder":
        return NoOutputs(f'The output "{clip(path, 200)}" is a folder.')
    if answer == "denied":
        return NoOutputs(f'The mode of the output "{clip(path, 200)}" does not let Slipway read it.')
    return outputs.missing(path)
