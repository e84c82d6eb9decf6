"""A sweep: one job, run for many values of its variables."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationInfo, field_validator

from slipway.spec import fields, rules, search_space, values
from slipway.spec.base import Model
from slipway.spec.job import JobSpec, json_schema
from slipway.spec.limits import MAX_SEARCHED_VARIABLES, MAX_SWEEP_JOBS, MAX_VARIABLES
from slipway.spec.problems import Problem, SpecError, refuse
from slipway.spec.search_space import Range, Row, Space
from slipway.text import clip, counted, shortened

MAX_SEED = 2**31 - 1
_BAYES_PARALLEL = 4  # jobs that run together cannot learn from each other


class EarlyStop(Model):
    rule: Annotated[Literal["halving", "median"], fields.choice("halving", "median")] = Field(
        default="halving", description="Successive halving, or the median rule."
    )
    min_step: fields.Number = Field(
        description="The step of the metric's curve before which no job is stopped. Try a tenth of a whole run."
    )
    factor: Annotated[int, fields.whole(2, 10)] = Field(
        default=3, description="For halving: one job in this many goes on from each step at which they are compared."
    )

    def to_data(self) -> dict[str, Any]:
        return self.model_dump(exclude={"factor"} if self.rule == "median" else None)

    @classmethod
    def _expand(cls, data: object) -> object:
        return {"rule": data} if isinstance(data, str) else data

    @field_validator("min_step")
    @classmethod
    def _check_min_step(cls, step: float) -> float:
        if step <= 0:
            raise ValueError(f"Expected a step above 0, such as 500, or 0.3 for a curve by epoch, not {step}.")
        return step

    @field_validator("factor")
    @classmethod
    def _check_factor(cls, factor: int, info: ValidationInfo) -> int:
        if info.data.get("rule") == "median":
            raise ValueError("The median rule has no factor. Remove it, or use halving.")
        return factor


@dataclass(frozen=True)
class SweepSpec:
    name: str
    parameters: tuple[str, ...]  # the variables that it sets
    specs: tuple[JobSpec, ...]  # of a Bayesian search, only the first jobs
    max_parallel: int | None
    metric: str | None
    goal: Literal["min", "max"]
    rank_by: Literal["last", "best"] = "last"
    early_stop: EarlyStop | None = None
    search: Literal["random", "bayes"] | None = None  # None for a grid or a list, as are the next two
    count: int | None = None
    seed: int | None = None
    space: Space = field(default_factory=dict)


def _listed(value: object) -> list[Any]:
    if isinstance(value, dict) and {"min", "max"} & set(value):
        raise ValueError("Expected a list. A range needs a random or a Bayesian search, in place of a grid.")
    if not isinstance(value, list) or not 1 <= len(value) <= MAX_SWEEP_JOBS:
        raise ValueError(f"Expected a list of 1 to {MAX_SWEEP_JOBS} items, in [ ] or on lines that start with -.")
    return value


def _range_or_choices(value: object) -> Range | tuple[str, ...]:
    if isinstance(value, dict):
        return Range.parse(value)
    if not isinstance(value, list):
        raise ValueError("Expected a list such as [adam, sgd], or a range such as {min: 1e-5, max: 0.1, log: true}.")
    return tuple(dict.fromkeys(map(values.text, _listed(value))))


def _within_limit(grid: dict[str, list[str]]) -> dict[str, list[str]]:
    if (count := math.prod(map(len, grid.values()))) > MAX_SWEEP_JOBS:
        raise ValueError(f"It makes {clip(f'{count:,}')} jobs; the limit is {MAX_SWEEP_JOBS}.")
    return grid


_Grid = Annotated[
    dict[fields.Variable, Annotated[list[fields.Text], BeforeValidator(_listed)]],
    BeforeValidator(values.mapping("{LEARNING_RATE: [0.1, 0.01]}", MAX_VARIABLES)),
    AfterValidator(_within_limit),
]
_Rows = Annotated[list[fields.Env], BeforeValidator(_listed)]
_RANGE_OR_CHOICES = {"anyOf": [Range.openapi_schema(), TypeAdapter(fields.Arguments).json_schema()]}
_Space = Annotated[
    dict[fields.Variable, Annotated[Range | tuple[str, ...], fields.Typed(_range_or_choices, _RANGE_OR_CHOICES)]],
    BeforeValidator(values.mapping("{LEARNING_RATE: {min: 1e-5, max: 0.1, log: true}}", MAX_SEARCHED_VARIABLES)),
]


class _Request(Model):
    name: fields.Name | None = Field(default=None, description="By default, the job's.")
    job: JobSpec = Field(description="The spec that all jobs of the sweep share.")
    grid: _Grid = Field(default={}, description="A job for every combination of these values.")
    rows: _Rows = Field(default=[], alias="list", description="In place of a grid: a job for each item.")
    random: _Space = Field(default={}, description="In place of a grid: ranges and lists to draw `count` jobs from.")
    count: Annotated[int, fields.whole(1, MAX_SWEEP_JOBS)] | None = None
    search: Annotated[Literal["random", "bayes"], fields.choice("random", "bayes")] | None = Field(
        default=None, description="With bayes, the results so far choose each next job's values from `random`."
    )
    seed: Annotated[int, fields.whole(0, MAX_SEED)] | None = Field(default=None, description="Repeats the draws.")
    max_parallel: Annotated[int, fields.whole(1, MAX_SWEEP_JOBS)] | None = None
    metric: Annotated[str, fields.matching(r"[^\x00-\x1f\x7f]{1,100}", "a curve's name, such as val_loss")] | None = (
        None
    )
    goal: Annotated[Literal["min", "max"], fields.choice("min", "max")] = "min"
    rank_by: Annotated[Literal["last", "best"], fields.choice("last", "best")] = "last"
    early_stop: EarlyStop | None = Field(default=None, description="Stops the jobs that fall behind the others.")

    @field_validator("grid", "rows", "random")
    @classmethod
    def _check_variables(cls, value: Any, info: ValidationInfo) -> Any:
        if job := info.data.get("job"):
            refuse(_clashes(job, _parameters(value if isinstance(value, list) else [value])))
        return value


def parse_sweep(data: object, *, default_seed: int = 0, on_count: Callable[[int], None] | None = None) -> SweepSpec:
    """`on_count` gets the number of specs before they are made, which is most of the work."""
    if isinstance(data, dict) and isinstance(data.get("job"), dict) and isinstance(data.get("name"), str):
        data = data | {"job": {"name": data["name"]} | data["job"]}
    request = _Request.parse(data)
    refuse(_conflicts(request))
    name, max_parallel, seed = request.name or request.job.name, request.max_parallel, None
    if request.random:
        seed = default_seed if request.seed is None else request.seed
        rows = list(islice(search_space.random_rows(request.random, seed), request.count))
        if len(rows) != request.count:
            raise SpecError([Problem("count", f"These values make only {counted(len(rows), 'different job')}.")])
        if request.search == "bayes":
            max_parallel = max_parallel or _BAYES_PARALLEL
            rows = rows[:max_parallel]
    else:
        rows = request.rows or [dict(zip(request.grid, row, strict=True)) for row in product(*request.grid.values())]
    if on_count:
        on_count(len(rows))
    return SweepSpec(
        name=name,
        parameters=_parameters(rows),
        specs=tuple(variant(request.job, name, row) for row in rows),
        max_parallel=max_parallel,
        metric=request.metric,
        goal=request.goal,
        rank_by=request.rank_by,
        early_stop=request.early_stop,
        search=(request.search or "random") if request.random else None,
        count=request.count,
        seed=seed,
        space=request.random,
    )


def sweep_schema() -> dict[str, Any]:
    schema = _Request.openapi_schema()
    schema["properties"]["job"] = json_schema()
    return schema


def _conflicts(request: _Request) -> Iterator[Problem]:
    if request.job.session:
        yield Problem("job.session", "A sweep runs commands, and cannot be made of sessions.")
    if sum(map(bool, (request.grid, request.rows, request.random))) != 1:
        ways = "grid: {VAR: [1, 2]}, list: [{VAR: 1}, {VAR: 2}] or random: {VAR: {min: 1, max: 9}}"
        yield Problem("grid", f"Give either {ways}.")
    elif not request.random:
        for key in ("count", "search", "seed"):
            if getattr(request, key) is not None:
                yield Problem(
                    key, "A grid or a list runs all of its values, and draws none. Remove this, or use random."
                )
    elif not request.count:
        yield Problem("count", "Say how many jobs to draw, as in count: 20.")
    elif request.search == "bayes" and (request.max_parallel or _BAYES_PARALLEL) >= request.count:
        at_once = counted(request.max_parallel or _BAYES_PARALLEL, "job")
        yield Problem(
            "count", f"With {at_once} at once, none could learn from another. Raise it, or lower max_parallel."
        )
    if not request.metric and (request.early_stop or request.search == "bayes"):
        needing = "Early stopping" if request.early_stop else "A Bayesian search"
        yield Problem("metric", f"{needing} needs the name of the curve to judge by, such as val_loss.")


def _parameters(rows: list[dict[str, Any]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for row in rows for name in row))


def _clashes(job: JobSpec, parameters: tuple[str, ...]) -> Iterator[Problem]:
    yield from rules.variable_problems(zip(parameters, parameters, strict=True), job.framework)
    taken = {secret.name: "job.secrets" for secret in job.secrets if not secret.path}
    taken |= {variable: f"job.roles.{name}.env" for name, role in job.roles.items() for variable in role.env}
    for name in parameters:
        if name in taken:
            yield Problem(name, f"{taken[name]} sets it too, which would win over the sweep. Remove it there.")


def variant(job: JobSpec, name: str, row: Row) -> JobSpec:
    label = " ".join(f"{variable}={clip(value, 40)}" for variable, value in row.items())
    changes = {"name": shortened(f"{shortened(name, 100)} {label}", 200), "env": job.env | row}
    try:
        # The files are checked already, and all jobs share them.
        return JobSpec.parse(job.to_data(files=False) | changes).model_copy(update={"files": job.files})
    except SpecError as error:
        raise SpecError(problem.under("job") for problem in error.problems) from None
