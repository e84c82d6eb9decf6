"""Jobs side by side: the settings that differ between them, and their curves' last and best values."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jobs.metrics import curves
from jobs.metrics.curves import Summary
from jobs.metrics.names import by_importance, goal_of
from jobs.models import Job
from slipway.spec import JobSpec

MAX_JOBS = 10
_DEFAULTS = {
    name: field.default for name, field in JobSpec.model_fields.items() if isinstance(field.default, str | int)
}


class Setting(NamedTuple):
    path: str  # in the spec
    values: list[str | None]  # one for each job


@dataclass(frozen=True)
class Result:
    name: str
    goal: str | None  # None if nothing says whether lower or higher is better
    summaries: list[Summary | None]  # one for each job

    @property
    def leads(self) -> list[bool]:
        """For each job, whether it has the best value of all, and another job has a worse one."""
        bests = [summary.best(self.goal) if summary and self.goal else None for summary in self.summaries]
        values = {best for best in bests if best is not None}
        winning = (min if self.goal == "min" else max)(values) if len(values) > 1 else math.nan
        return [best == winning for best in bests]


def settings(jobs: Sequence[Job]) -> list[Setting]:
    found = [dict(_flattened(_with_defaults(job))) for job in jobs]
    paths = sorted({path for one in found for path in one}, key=lambda path: (not path.startswith("env."), path))
    rows = (Setting(path, [one.get(path) for one in found]) for path in paths)
    return [row for row in rows if len(set(row.values)) > 1]


def results(jobs: Sequence[Job]) -> list[Result]:
    """The most important first. A sweep's own goal wins over what its metric's name suggests."""
    found = curves.summaries(jobs)
    goals = {job.sweep.metric: job.sweep.goal for job in jobs if job.sweep}
    names = {name for by_name in found.values() for name in by_name}
    return [
        Result(name, goals.get(name) or goal_of(name), [found.get(job.pk, {}).get(name) for job in jobs])
        for name in by_importance(names, first=goals)
    ]


def _with_defaults(job: Job) -> dict[str, Any]:
    """A stored spec leaves them out, so one worker would be shown as none."""
    roles = {name: {"replicas": 1, "gpus": 0} | role for name, role in job.spec.get("roles", {}).items()}
    files = "expired" if job.files_removed_at else job.bundle_id and job.bundle_id[:12]
    return {**_DEFAULTS, **job.spec, "name": None, "roles": roles, "files": files}


def _flattened(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
