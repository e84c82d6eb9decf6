"""Converts the planner's values to those of the Django models."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from jobs.scheduling.planner.demand import SizedGang
from jobs.scheduling.planner.model import NEVER


def to_datetime(time: float | None) -> datetime | None:
    return None if time is None or time == NEVER else datetime.fromtimestamp(time, UTC)


def replica_fields(gang: SizedGang, nodes: Sequence[str], charged_gpus: Sequence[int]) -> list[dict[str, Any]]:
    return [
        {"role": role, "index": number, "node": node, "charged_gpus": charged, **size._asdict()}
        for (role, number, size), node, charged in zip(gang.replicas, nodes, charged_gpus, strict=True)
    ]
