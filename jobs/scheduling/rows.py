"""The planner's values as the database takes them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from jobs.models import Replica
from jobs.scheduling.planner.gangs import Gang
from jobs.scheduling.planner.model import NEVER


def moment(time: float | None) -> datetime | None:
    return None if time is None or time == NEVER else datetime.fromtimestamp(time, UTC)


def replicas(gang: Gang, nodes: Sequence[str]) -> list[Replica]:
    return [
        Replica(role=role, index=number, gpus=size.gpus, cpu=size.cpu, memory=size.memory, node=node)
        for (role, number, size), node in zip(gang.parts, nodes, strict=True)
    ]
