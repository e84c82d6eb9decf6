"""Why an attempt failed: the replica that failed first, its last lines, and what to do about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jobs.blobs import bucket
from jobs.lifecycle import attempts
from jobs.lifecycle.diagnosis import Diagnosis, diagnose
from jobs.lifecycle.last_error import Error
from jobs.lifecycle.outcomes import SESSION_ENDS
from jobs.lifecycle.root_cause import Suspect, ending, root_cause, suspect
from jobs.logs import reading
from jobs.logs.cursor import Line
from jobs.models import Attempt, Job, Replica
from slipway.states import Cause, ReplicaState, State

_NO_FAILURE = (
    "",
    Cause.COMPLETED,
    Cause.CANCELLED,
    Cause.STOPPED_EARLY,
    Cause.PREEMPTED,
    Cause.RESIZED,
    Cause.NOT_DELIVERED,
)
_READ_LINES = 1000  # the stacks of eight ranks, and torchrun's report
_SHOWN_LINES = 40


@dataclass(frozen=True)
class Failure:
    attempt: Attempt
    replica: Replica | None  # None where no replica is to blame, as at the time limit
    last_lines: str  # as printed, with colours and carriage returns
    diagnosis: Diagnosis | None
    rank: int | None = None  # of the process that failed, where the log tells


def of_attempt(attempt: Attempt) -> Failure | None:
    if attempt.cause in _NO_FAILURE or (attempt.cause in SESSION_ENDS and attempt.job.is_session):
        return None
    cause = Cause(attempt.cause)
    replica = next((replica for replica in attempt.replicas.all() if replica.name == attempt.culprit), None)
    if replica is None:
        return Failure(attempt, None, "", diagnose(cause, "", None, attempt.message, ""))
    try:
        lines = _tail(replica)
    except bucket.Unavailable as unavailable:
        return Failure(attempt, replica, f"[Slipway: the log cannot be read. {unavailable}]\n", None)
    # The exit code of a replica that was stopped says only how it took that.
    exit_code = None if replica.state == ReplicaState.STOPPED else replica.exit_code
    printed = "".join(f"{line.text}\n" for line in lines)
    diagnosis = diagnose(cause, replica.reason, exit_code, replica.message or attempt.message, printed)
    if not lines and (removed_at := attempt.job.logs_removed_at):
        return Failure(attempt, replica, f"[Slipway: the log was removed on {removed_at:%Y-%m-%d}.]\n", diagnosis)
    error = ending(replica.reason, exit_code, lines) if cause in (Cause.REPLICA_FAILED, Cause.NODE_FAULT) else Error()
    return Failure(attempt, replica, _excerpt(lines, error), diagnosis, error.rank)


def of_job(job: Job) -> Failure | None:
    """That of its last attempt, if the job has failed, or will when its replicas are kept no longer."""
    tried = list(job.attempts.all()) if job.state in (State.FAILED, State.STOPPING) else []
    return of_attempt(tried[-1]) if tried and (job.state == State.FAILED or tried[-1].is_kept) else None


def settle(attempt: Attempt) -> None:
    """Blames the root cause in place of the first exit that was seen. The job's outcome depends on it."""
    if attempt.cause != Cause.REPLICA_FAILED or attempt.is_cause_final:
        return
    replicas = {replica.name: replica for replica in Replica.objects.filter(attempt=attempt).defer("log_cursor")}

    def suspects(*states: ReplicaState) -> Iterator[Suspect]:
        for replica in (replica for replica in replicas.values() if replica.state in states):
            if found := suspect(replica, _tail(replica), attempt.stopping_at or attempt.created_at):
                yield found

    first = root_cause(suspects(ReplicaState.FAILED))
    if first and not first.is_certain:
        first = root_cause([first, *suspects(ReplicaState.STOPPED, ReplicaState.RUNNING)])
    if not first:
        return
    replica = replicas[first.replica.name]
    if first.error.hardware and replica.gpus:
        message = f'A GPU of the node {replica.node} failed: {replica.name} ended with "{first.error.hardware}".'
        attempts.reassign_blame(attempt, message, replica.name, faulty_node=replica.node)
    else:
        attempts.reassign_blame(attempt, first.message, replica.name)


def _tail(replica: Replica) -> list[Line]:
    return next(reading.timed_pages(replica, backwards=True))[-_READ_LINES:]


def _excerpt(lines: Sequence[Line], error: Error) -> str:
    """The last lines, unless other ranks or a launcher's report would crowd the error out."""
    if error.lines and (error.rank is not None or error.lines[-1] < len(lines) - _SHOWN_LINES // 2):
        lines = [lines[number] for number in error.lines]
    return "".join(f"{line.text}\n" for line in lines[-_SHOWN_LINES:])
