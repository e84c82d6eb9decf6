"""Reads unfinished jobs, each with its attempt and hold. It is one statement, so these always agree with each other."""

import json
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection
from psycopg.rows import namedtuple_row

from jobs.models.faults import AVOIDED_FOR
from jobs.scheduling.planner.demand import Size
from jobs.scheduling.planner.model import NEVER, Attempt, Hold, Job, PlacedReplica, Pool, Sweep, Team
from jobs.scheduling.stored_demand import read_demand
from slipway.states import UNFINISHED, HoldKind, State

# Not the ORM, which takes longer to build this statement than PostgreSQL takes to answer it for a few jobs.
# Times come as seconds, since converting them in Python would take a tenth of a whole pass.
_JOBS = """
SELECT
    j.id, j.team_id, j.awaits_dependencies, j.owner_id, j.demand::text, j.workers, j.wanted_workers,
    j.state = 'queued' AS queued, j.was_idle, j.sweep_id, s.max_parallel,
    date_part('epoch', coalesce(j.requeued_at, j.created_at)) AS queued_at,
    date_part('epoch', j.max_runtime) AS max_runtime, date_part('epoch', j.not_before) AS not_before,
    j.reason_code, j.reason_message, j.place, j.estimated_start, j.start_is_promised, j.line,
    h.id AS hold_id, h.kind, h.pool_id AS hold_pool_id, h.nodes::json, h.start_by, h.expires_at, h.in_lent_room,
    a.id AS attempt_id, a.pool_id, a.state, a.over_limit, a.yields_to::text, l.gpu_type_id, l.count AS charged_gpus,
    date_part('epoch', coalesce(a.stopping_at, a.running_at, a.starting_at, a.created_at)) AS since,
    date_part('epoch', a.replicas_kept_until) AS kept_until,
    CASE WHEN i.yields_until > %(now)s THEN i.yields_until END AS idle_until,
    (SELECT json_agg(json_build_array(r.role || '-' || r.index, r.gpus, r.cpu, r.memory, r.node) ORDER BY r.id)
     FROM jobs_replica r WHERE r.attempt_id = a.id) AS replicas,
    (SELECT json_agg(json_build_array(f.pool_id, f.node, f.at + %(avoided_for)s) ORDER BY f.id)
     FROM jobs_nodefault f JOIN jobs_attempt struck ON struck.id = f.attempt_id
     WHERE struck.job_id = j.id AND f.at > %(avoided_since)s) AS faults
FROM jobs_job j
LEFT JOIN jobs_sweep s ON s.id = j.sweep_id
LEFT JOIN jobs_hold h ON h.job_id = j.id
LEFT JOIN jobs_attempt a ON a.job_id = j.id AND a.ended_at IS NULL AND a.released_at IS NULL
LEFT JOIN quotas_allocation l ON l.id = a.allocation_id
LEFT JOIN jobs_idleflag i ON i.attempt_id = a.id
WHERE j.state = ANY(%(states)s)
"""

Row = Any  # a named tuple of the columns above


class StoredReason(NamedTuple):
    """The reason, place and estimate in a queued job's row."""

    code: str
    message: str
    place: int | None
    estimated_start: datetime | None
    promised: bool
    line: str


def read(ids: Collection[str] | None, now: datetime) -> list[Row]:
    """Of those jobs, or of all."""
    values: dict[str, Any] = {"now": now, "avoided_for": AVOIDED_FOR, "avoided_since": now - AVOIDED_FOR}
    values |= {"states": list(map(str, UNFINISHED)), "ids": list(ids or ())}
    with connection.cursor() as cursor:
        cursor.cursor.row_factory = namedtuple_row
        cursor.execute(_JOBS if ids is None else f"{_JOBS} AND j.id = ANY(%(ids)s)", values)
        return list(cursor.fetchall())


def job(row: Row, team: Team) -> Job:
    demand, priority = read_demand(row.demand, row.workers)
    return Job(
        row.id,
        team,
        row.owner_id,
        demand,
        row.queued_at,
        priority,
        max_runtime=row.max_runtime or NEVER,
        queued=row.queued,
        not_before=row.not_before or 0,
        sweep=Sweep(row.sweep_id, row.max_parallel) if row.max_parallel else None,
        wanted_workers=row.wanted_workers,
        avoided_nodes=tuple(dict.fromkeys((pool, node) for pool, node, _ in row.faults)) if row.faults else (),
        was_idle=row.was_idle,
    )


def attempt(row: Row, job: Job, pools: Mapping[int, Pool]) -> Attempt:
    return Attempt(
        row.attempt_id,
        job,
        pools[row.pool_id],
        State(row.state),
        row.since,
        [PlacedReplica(name, Size(gpus, cpu, memory), node) for name, gpus, cpu, memory, node in row.replicas or ()],
        row.gpu_type_id,
        row.charged_gpus or 0,
        row.over_limit,
        () if row.yields_to == "[]" else tuple(json.loads(row.yields_to)),
        idle=row.idle_until is not None,
        kept_until=row.kept_until,
    )


def hold(row: Row) -> Hold:
    start_by, expires_at = (time.timestamp() if time else NEVER for time in (row.start_by, row.expires_at))
    return Hold(row.id, HoldKind(row.kind), row.hold_pool_id, tuple(row.nodes), start_by, expires_at, row.in_lent_room)


def reason(row: Row) -> StoredReason:
    return StoredReason(
        row.reason_code, row.reason_message, row.place, row.estimated_start, row.start_is_promised, row.line
    )


def valid_until(row: Row) -> datetime:
    """When a row with faults or an idle attempt will read differently, though nobody has written to it."""
    ends = [datetime.fromisoformat(end) for _, _, end in row.faults or ()]
    return min(filter(None, [row.idle_until, *ends]))
