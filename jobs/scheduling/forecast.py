"""Predicts what the scheduler would do with a job that has not been submitted. Nothing here writes or locks.

The web process asks, in `forecast`. The scheduler answers from the state of its last pass, in `predict`.
"""

import json
import time
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.utils import timezone

from jobs.coordination import inbox
from jobs.coordination.database import release_connection
from jobs.models import Job, Pool, Replica
from jobs.scheduling import conversions, pools_and_teams
from jobs.scheduling.cache import Cache
from jobs.scheduling.planner import eligibility, estimates, fair_use, model, placement, reasons
from jobs.scheduling.planner.cycle_state import CycleState
from jobs.scheduling.planner.decisions import Note, Plan
from jobs.scheduling.planner.lines import EXACT_PLACES
from jobs.scheduling.planner.memo import Candidate
from jobs.scheduling.planner.planning import decide
from jobs.scheduling.planner.pool_state import new_nodes, zone_of
from jobs.scheduling.planner.quota_limits import never_met
from jobs.scheduling.stored_demand import read_demand
from slipway.spec import Problem
from slipway.states import State

NO_FORECAST = "no_forecast"

Answer = dict[str, Any]  # a Forecast's fields, as JSON


@dataclass(frozen=True)
class Forecast:
    starts_now: bool
    code: str
    message: str
    pool: Pool | None  # for a job that would wait, the most likely pool; None if no pool can run it
    replicas: list[Replica]  # unsaved
    notes: list[Note]
    zone: str = ""
    scales: bool = False
    preempts: bool = False
    warnings: list[str] = field(default_factory=list)  # about its charge, and that it would yield
    line: str = ""
    place: int | None = None
    estimated_start: datetime | None = None
    promised: bool = False

    @property
    def gpus(self) -> int:
        return sum(replica.gpus for replica in self.replicas)

    @property
    def charged_gpus(self) -> int:
        return sum(replica.charged_gpus or 0 for replica in self.replicas)

    @property
    def gpu_type(self) -> str | None:
        return self.pool.gpu_type_id if self.pool and self.charged_gpus else None

    @property
    def price_per_hour(self) -> Decimal:
        """For the whole job, not per GPU."""
        if self.pool and not self.pool.gpu_type_id:
            nodes = sum(self.pool.share_of_node(replica.cpu, replica.memory) for replica in self.replicas)
            return self.pool.unit_price * Decimal(nodes)
        return self.pool.price * self.charged_gpus if self.pool and self.pool.price else Decimal(0)


def why_never_runs(job: Job) -> list[Problem]:
    """Why the job can never run. A pool that is temporarily unavailable still counts as able to run it."""
    draft, pools = _draft_and_pools(job)
    return [Problem(path, message) for path, message in eligibility.why_never_runs(draft.team, draft.demand, pools)]


def forecast(job: Job) -> Forecast:
    question = _question(job)
    release_connection()
    answer = inbox.ask(question, job.owner_id) or _without_scheduler(job)
    pools = Pool.objects.select_related("cluster").defer("cluster__kubeconfig")
    rows = {
        "pool": pools.filter(pk=answer["pool"]).first() if answer["pool"] else None,
        "replicas": [Replica(**replica) for replica in answer["replicas"]],
        "estimated_start": conversions.to_datetime(answer.get("estimated_start")),
    }
    return Forecast(**answer | rows)


def predict(cache: Cache, question: str) -> Answer:
    """Empty for a team that the last pass did not know."""
    asked = json.loads(question)
    if not (team := cache.teams.get(asked["team"])):
        return {}
    job = _draft(asked, team)
    cycle = decide(cache.snapshot(job), cache.memo)
    if start := next((start for start in cycle.plan.starts if start.job is job), None):
        return {
            "starts_now": True,
            "code": State.SCALING if start.scaling else State.STARTING,
            "message": start.message,
            "pool": start.pool.id,
            "replicas": conversions.replica_fields(start.gang, start.nodes, start.charged_gpus),
            "notes": start.notes,
            "zone": start.zone,
            "scales": start.scaling,
            "warnings": start.warnings,
        }

    waits = reasons.explain(cycle, far_back={job})
    wait, hold = next(wait for wait in waits if wait.job is job), cycle.holds.get(job.id)
    candidates = [hold.candidate] if hold else cycle.available_candidates(job) or cycle.candidates(job)
    answer = _waiting(cycle, job, candidates, wait.code, wait.message)
    chosen = placement.Option(hold.candidate, hold.assignment) if hold else None
    answer["notes"] = placement.notes(cycle, job, chosen, None)
    if hold or wait.place < EXACT_PLACES:
        estimates.estimate(cycle, waits)
    return answer | {
        "zone": zone_of(hold.assignment) if hold else "",
        "scales": hold is not None and new_nodes(hold.assignment) > 0,
        "preempts": any(preemption.job is job for preemption in cycle.plan.preemptions),
        "line": wait.line,
        "place": wait.place,
        "estimated_start": wait.estimated_start,
        "promised": wait.promised,
    }


def _without_scheduler(job: Job) -> Answer:
    """The best pool and its charge, which do not depend on other jobs."""
    draft, pools = _draft_and_pools(job)
    cycle = CycleState(model.Snapshot(time.time(), pools, {}), Plan())
    message = "The scheduler has not answered, so it is unknown when the job would start. It can still be submitted."
    return _waiting(cycle, draft, cycle.available_candidates(draft) or cycle.candidates(draft), NO_FORECAST, message)


def _waiting(cycle: CycleState, job: model.Job, candidates: list[Candidate], code: str, message: str) -> Answer:
    answer: Answer = {"starts_now": False, "code": code, "message": message, "pool": None, "replicas": [], "notes": []}
    if not candidates:
        return answer
    best = candidates[0]
    charged = fair_use.charged_gpus(best.gang, best.pool)
    warnings = placement.warnings(best, over_limit=never_met(cycle.charges(job, best)))
    return answer | {
        "pool": best.pool.id,
        "replicas": conversions.replica_fields(best.gang, [""] * len(charged), charged),
        "warnings": [warning for warning in warnings if warning not in message],
    }


def _question(job: Job) -> str:
    """All that the planner needs of the job, and nothing else, so that equal questions can share an answer."""
    runtime = job.max_runtime and job.max_runtime.total_seconds()
    sweep = job.sweep and job.sweep.max_parallel and [job.sweep.pk, job.sweep.max_parallel]
    asked = {"team": job.team_id, "owner": job.owner_id, "demand": job.demand, "workers": job.workers}
    return json.dumps(asked | {"max_runtime": runtime, "sweep": sweep})


def _draft(asked: dict[str, Any], team: model.Team) -> model.Job:
    demand, priority = read_demand(json.dumps(asked["demand"]), asked["workers"])
    runtime, sweep = asked["max_runtime"] or model.NEVER, model.Sweep(*asked["sweep"]) if asked["sweep"] else None
    return model.Job("draft", team, asked["owner"], demand, time.time(), priority, runtime, sweep=sweep)


def _draft_and_pools(job: Job) -> tuple[model.Job, list[model.Pool]]:
    """The pools have their nodes only if it matters."""
    now, team = timezone.now(), pools_and_teams.team_of(job.team)
    draft = _draft(json.loads(_question(job)), team)
    pools_and_teams.add_quotas_and_access({team.id: team}, now, volumes=bool(draft.demand.volumes))
    pools = pools_and_teams.pools(pools_and_teams.pool_rows().values(), now)
    # A fixed pool may have more nodes than it declares, and only nodes show the domains.
    if draft.demand.within or eligibility.why_never_runs(team, draft.demand, list(pools.values())):
        for pk, nodes in pools_and_teams.read_nodes(pools).items():
            pools[pk].nodes = list(nodes.values())
    return draft, list(pools.values())
