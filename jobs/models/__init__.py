from jobs.models.accounting import NodePeriod, PoolPeriod, PoolTotal, TeamTotal, WasteTotal
from jobs.models.attempts import Attempt, Hold, LogChunk, MetricPoint, Replica
from jobs.models.changes import InputChange
from jobs.models.clusters import Cluster, Installation, Node, Pool, ScalingEvent, TeamAccess
from jobs.models.code import Blob, Code, CodeChunk
from jobs.models.connections import AccessGrant, Connection
from jobs.models.curves import Curve, CurveState, EventCursor, Source
from jobs.models.dependencies import Dependency
from jobs.models.faults import NodeFault, Quarantine
from jobs.models.jobs import Bundle, Event, Job, Notice, Sweep, Template
from jobs.models.preflights import Preflight
from jobs.models.refusals import Refusal
from jobs.models.stacks import StackDump
from jobs.models.storage import Secret, Volume, VolumeClaim, VolumeGrant
from jobs.models.tensorboards import TensorBoard
from jobs.models.utilization import GpuTime, IdleFlag, Prometheus, Reading, Sample

__all__ = [
    "AccessGrant",
    "Attempt",
    "Blob",
    "Bundle",
    "Cluster",
    "Code",
    "CodeChunk",
    "Connection",
    "Curve",
    "CurveState",
    "Dependency",
    "Event",
    "EventCursor",
    "GpuTime",
    "Hold",
    "IdleFlag",
    "InputChange",
    "Installation",
    "Job",
    "LogChunk",
    "MetricPoint",
    "Node",
    "NodeFault",
    "NodePeriod",
    "Notice",
    "Pool",
    "PoolPeriod",
    "PoolTotal",
    "Preflight",
    "Prometheus",
    "Quarantine",
    "Reading",
    "Refusal",
    "Replica",
    "Sample",
    "ScalingEvent",
    "Secret",
    "Source",
    "StackDump",
    "Sweep",
    "TeamAccess",
    "TeamTotal",
    "Template",
    "TensorBoard",
    "Volume",
    "VolumeClaim",
    "VolumeGrant",
    "WasteTotal",
]
