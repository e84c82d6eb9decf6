"""What static/js/line-chart.js draws."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from jobs.metrics import curves
from jobs.metrics.curves import Series
from jobs.metrics.names import by_importance
from jobs.models import Job
from slipway.text import counted

MAX_LINES = 10  # more cannot be told apart by colour
_MAX_CHARTS = 24


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Series]
    colours: Sequence[int] = range(MAX_LINES)
    clock: bool = False  # its steps are moments, in seconds since 1970, and NaN is only a gap
    top: float = 0  # with `clock`, its values are drawn from 0 to at least this

    @property
    def json(self) -> str:
        lines = [
            {
                "name": line.name,
                "colour": colour,
                "x": [step for step, _ in line.points],
                "y": [curves.json_number(value) for _, value in line.points],
            }
            for line, colour in zip(self.lines, self.colours, strict=False)
        ]
        return json.dumps({"lines": lines, "clock": self.clock, "top": self.top}, separators=(",", ":"))

    @property
    def first_non_finite(self) -> list[tuple[str, float, float]]:
        """Each line's first point that is not a number: its name, step and value."""
        non_finite = (
            (line.name, [point for point in line.points if not math.isfinite(point[1])]) for line in self.lines
        )
        return [(name, *points[0]) for name, points in non_finite if points]


def of_job(job: Job) -> dict[str, object]:
    """Its charts, the most important first, and what they leave out. `val_loss` shares the chart of `loss`."""
    names, own = curves.names_of([job]), job.spec.get("metrics", {})
    titles = by_importance({_title(name) for name in names}, first=own)
    shared: dict[str, list[Series]] = {title: [] for title in titles[:_MAX_CHARTS]}
    drawn = [name for name in names if _title(name) in shared]
    for series in curves.series(job, drawn) if drawn else ():
        shared[_title(series.name)].append(series)
    notes = curves.notes(job) + ([] if drawn or job.is_session else [curves.HINT]) if job.attempt_count else []
    if more := len(names) - len(drawn):
        notes.append(f"This page leaves out {counted(more, 'curve')}. The command slipway metrics {job.pk} lists all.")
    charts = [Chart(title, sorted(lines, key=lambda line: len(line.name))) for title, lines in shared.items()]
    return {"charts": charts, "curve_notes": notes}


def _title(name: str) -> str:
    return name.removeprefix("val_")


def of_jobs(labels: dict[Job, str], first: Collection[str] = ()) -> dict[str, object]:
    """A chart for each curve, the most important first, and what they leave out. A job has one colour in all."""
    names = by_importance(curves.names_of(labels), first)
    if not (drawn := names[:_MAX_CHARTS]):
        return {"charts": [], "curve_note": f"No curves yet. {curves.HINT}"}
    found = curves.series_of(labels, drawn)
    lines: dict[str, dict[int, Series]] = defaultdict(dict)
    for colour, (job, label) in enumerate(labels.items()):
        for series in found.get(job.pk, ()):
            lines[series.name][colour] = Series(label, series.points)
    notes = []
    if expired := sum(1 for job in labels if job.curves_removed_at and job.pk in found):
        notes.append(f"The curves of {counted(expired, 'job')} have expired. {curves.KEPT}")
    if more := len(names) - len(drawn):
        notes.append(f"{counted(more, 'more curve')} had no room here. Use slipway metrics JOB.")
    return {
        "charts": [Chart(name, list(lines[name].values()), colours=list(lines[name])) for name in drawn],
        "curve_note": " ".join(notes),
    }
