"""What the client returns: the API's own JSON, with types. /api/docs/ explains each field."""

from typing import Any, Literal, NotRequired, TypedDict

Number = float | Literal["NaN", "Infinity", "-Infinity"]  # float() reads them all


class Reason(TypedDict):
    code: str
    message: str


class PlacementNote(TypedDict):
    pool: str
    chosen: bool
    message: str


class Replica(TypedDict):
    name: str
    role: str
    index: int
    state: str
    node: str
    gpus: int
    image_digest: NotRequired[str | None]  # older portals send none
    exit_code: int | None
    reason: str
    message: str
    bound_at: NotRequired[str | None]  # older portals send none
    started_at: str | None
    printed_at: NotRequired[str | None]  # older portals send none
    finished_at: str | None


class Spread(TypedDict):
    level: str  # node, or a level of the pool's topology
    domains: int


class Attempt(TypedDict):
    number: int
    cluster: str
    pool: str
    zone: str
    gpu_type: str | None
    charged_gpus: NotRequired[int]  # older portals send none
    yields: NotRequired[str | None]  # a slipway.states.Yield
    spread: NotRequired[list[Spread]]  # narrowest level first
    outcome: str | None
    message: str
    abandoned: bool
    created_at: str
    running_at: str | None
    ended_at: str | None
    replicas_kept_until: NotRequired[str | None]  # by keep_on_failure
    placement_notes: list[PlacementNote]
    replicas: list[Replica]


class Diagnosis(TypedDict):
    title: str
    advice: str


class Failure(TypedDict):
    attempt: int
    message: str
    replica: str | None
    rank: NotRequired[int | None]  # older portals send none
    exit_code: int | None
    last_lines: str
    diagnosis: Diagnosis | None


class Shares(TypedDict):
    gpu_hours: float
    parts: dict[str, float]  # by slipway.goodput.Part
    incomplete: list[str]
    share: float | None
    share_at_most: float | None


class Interruption(TypedDict):
    attempt: int
    at: str
    cause: str
    message: str
    lost_gpu_hours: float | None


class JobGoodput(Shares):
    interruptions: list[Interruption]


class InterruptionsByCause(TypedDict):
    cause: str
    count: int
    lost_gpu_hours: float | None
    unknown: int


class Goodput(Shares):
    name: str
    interruptions: list[InterruptionsByCause]


class Usage(TypedDict):
    day: str | None
    team: str | None
    member: str | None
    gpu_type: str | None
    cluster: str | None
    gpu_hours: float
    cost: float
    currency: NotRequired[str]  # older portals send none


class _Hours(TypedDict):
    gpu_hours: float
    parts: dict[str, float | None]  # by slipway.efficiency.GpuPart
    wasted_cost: float
    has_unknown_losses: bool


class Breakdown(_Hours):
    waiting_gpu_hours: float
    unseen_hours: float


class DayBreakdown(Breakdown):
    day: str


class NamedBreakdown(Breakdown):
    name: str


class JobBreakdown(_Hours):
    id: str
    name: str
    team: str
    owner: str


class Overhead(TypedDict):
    pool: str
    node_hours: float | None
    parts: dict[str, float | None]  # by slipway.efficiency.NodePart
    cost: float | None
    overhead_cost: float | None
    billed_cost: float
    unseen_hours: float


class Efficiency(Breakdown):
    currency: str
    days: list[DayBreakdown]
    teams: list[NamedBreakdown]
    pools: list[NamedBreakdown]
    overhead: list[Overhead]
    jobs: list[JobBreakdown]


class Source(TypedDict):
    commit: str
    branch: str | None
    dirty: bool


class Neighbour(TypedDict):
    id: str
    kind: Literal["job", "sweep"]
    name: str | None  # None, like `state`, if it belongs to a team that you are not in
    state: str | None
    when: str
    input_path: str | None
    is_met: bool


class WaitingJob(TypedDict):
    id: str
    name: str
    owner: str
    gpus: int
    line: str | None
    place: int | None
    reason: Reason
    estimated_start: str | None
    start_is_promised: bool


class Session(TypedDict):
    ends_at: str | None
    idle_timeout: str
    connected_at: str | None


class Jupyter(TypedDict):
    state: str  # starting, ready, failed or missing
    message: str
    port: int
    path: str | None  # with the token


class TensorBoard(TypedDict):
    id: str
    jobs: list[str]
    left_out: list[str]
    state: str  # starting, ready, failed or ended
    message: str
    url: str


class Job(TypedDict):
    id: str
    name: str
    team: str
    owner: str
    sweep: str | None
    state: str
    reason: Reason
    stale: bool
    line: NotRequired[str | None]  # the GPU type in whose line its place is
    place: int | None
    estimated_start: str | None
    start_is_promised: bool
    gpus: int
    workers: int | None
    wanted_workers: int | None
    gpu_hours: float
    held_gpu_hours: NotRequired[float]  # older portals send none
    cost: float
    currency: NotRequired[str]  # the sign to show with it; older portals send none
    created_at: str
    finished_at: str | None
    spec: dict[str, Any]
    attempts: list[Attempt]
    source: NotRequired[Source | None]  # not in lists
    session: NotRequired[Session | None]  # not in lists
    failure: NotRequired[Failure | None]  # not in lists
    goodput: NotRequired[JobGoodput | None]  # not in lists
    logs_removed_at: NotRequired[str | None]  # when they expired; these four are not in lists
    outputs_removed_at: NotRequired[str | None]
    curves_removed_at: NotRequired[str | None]
    files_removed_at: NotRequired[str | None]
    # Older portals send none of these.
    tags: NotRequired[list[str]]
    priority: NotRequired[str]
    max_runtime: NotRequired[str | None]
    run_seconds: NotRequired[float | None]
    metric_value: NotRequired[Number | None]  # only in lists
    upstream: NotRequired[list[Neighbour]]  # only from Client.job, as is `downstream`
    downstream: NotRequired[list[Neighbour]]


class Event(TypedDict):
    number: int
    at: str
    state: str
    code: str
    message: str


class StateUpdate(Event):
    kind: Literal["state"]


class LogUpdate(TypedDict):
    kind: Literal["log"]
    attempt: int
    replica: str
    text: str  # whole lines


class UnfinishedLine(TypedDict):
    replica: str
    text: str  # as a terminal would show it, without colours


class UnfinishedUpdate(TypedDict):
    kind: Literal["unfinished"]
    lines: list[UnfinishedLine]  # these replace the ones before


Update = StateUpdate | LogUpdate | UnfinishedUpdate


class Series(TypedDict):
    name: str
    points: list[list[Number]]
    last: Number


class ComparedJob(TypedDict):
    id: str
    name: str
    state: str


class Setting(TypedDict):
    path: str
    values: list[str | None]


class CurveSummary(TypedDict):
    last: Number
    last_step: float
    lowest: float | None
    highest: float | None


class ComparedCurve(TypedDict):
    name: str
    goal: str | None
    summaries: list[CurveSummary | None]
    leads: list[bool]


class Comparison(TypedDict):
    jobs: list[ComparedJob]
    settings: list[Setting]
    curves: list[ComparedCurve]


class Figures(TypedDict):
    gpu: float | None
    busy_gpus: int | None
    gpu_memory: int | None
    cpu: float | None
    memory: int | None


class Reading(Figures):
    at: str


class Sample(Reading):
    seconds: int


class ReplicaUse(TypedDict):
    name: str
    gpus: int
    gpu_memory_total: int | None
    cpu_requested: float
    memory_requested: int
    problem: str
    latest: Reading | None
    overall: Figures
    samples: list[Sample]


class IdleFlag(TypedDict):
    since: str
    action: str
    due_at: str | None


class Utilization(TypedDict):
    attempt: int | None
    running: bool
    source: str | None
    note: str
    idle: IdleFlag | None
    hints: list[Reason]
    replicas: list[ReplicaUse]
    removed_at: NotRequired[str | None]  # when the figures expired


class Output(TypedDict):
    path: str
    size: int
    modified: str
    url: str
    kind: Literal["file", "folder", "link"]  # the last for a link that leads out of the outputs, or nowhere
    target: str | None  # of a link that is followed
    executable: bool


class CodeFile(TypedDict):
    path: str
    kind: Literal["file", "folder", "link"]
    size: int
    executable: bool
    link: str | None


class CodeChange(TypedDict):
    path: str
    change: Literal["added", "removed", "changed"]
    patch: str | None  # a unified diff's hunks; None for a binary or very large file


class Imported(TypedDict):
    spec: dict[str, Any]
    notes: list[str]


class SweepEntry(TypedDict):
    id: str
    name: str
    state: str
    reason: NotRequired[Reason]  # older portals send none
    parameters: dict[str, str]
    value: Number | None
    rank: int | None


class EarlyStop(TypedDict):
    rule: str
    min_step: float
    factor: NotRequired[int]


class ListedSweep(TypedDict):
    id: str
    name: str
    team: str
    owner: str
    parameters: list[str]
    max_parallel: int | None
    metric: str
    goal: str
    created_at: str
    states: dict[str, int]
    # Older portals send none of these.
    rank_by: NotRequired[str]
    early_stop: NotRequired[EarlyStop | None]
    search: NotRequired[str | None]
    count: NotRequired[int | None]
    seed: NotRequired[int | None]
    to_create: NotRequired[int]
    note: NotRequired[str | None]


class Sweep(ListedSweep):
    best: str | None
    jobs: list[SweepEntry]
    # Older portals send none of these.
    finished: NotRequired[bool]
    warning: NotRequired[str | None]
    estimated_gpu_hours_saved: NotRequired[float | None]


class StackFrame(TypedDict):
    file: str
    line: int
    function: str
    source: str


class StackProcess(TypedDict):
    replica: str
    pid: int
    rank: int | None


class StackThread(TypedDict):
    name: str
    processes: list[StackProcess]
    frames: list[StackFrame]


class StackGroup(TypedDict):
    kind: str  # a slipway.stacks.Kind
    odd: bool
    in_collective: bool
    processes: list[StackProcess]
    frames: list[StackFrame]  # of the main thread, the innermost last
    threads: list[StackThread]


class StackProblem(TypedDict):
    replicas: list[str]
    message: str


class Stacks(TypedDict):
    id: int
    attempt: int
    taken_at: str
    taken_by: str | None  # None if they were taken at a hang
    groups: list[StackGroup]
    omitted_groups: int
    problems: list[StackProblem]
