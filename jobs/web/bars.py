"""Amounts by day as stacked bars, which templates/parts/bar_chart.html draws. Long periods go by week or month."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from html import escape
from itertools import groupby
from typing import NamedTuple

from django.utils.dateformat import format as format_date
from django.utils.safestring import mark_safe

_MOST_BARS = 92
_MOST_LABELS = 6


class Stack(NamedTuple):
    name: str
    style: str  # a CSS class
    amounts: Mapping[date, float | None]  # None where it is unknown


class Segment(NamedTuple):
    stack: Stack
    text: str
    top: float  # this and the height are percentages of the chart's height
    height: float


@dataclass(frozen=True)
class Bar:
    title: str
    label: str  # on the axis; most have none
    segments: list[Segment]  # the top one first
    total: str
    unseen_hours: float

    # A chart has hundreds of segments, and a template's loop over them took half of the usage page's time.
    def rectangles(self) -> str:
        shapes = (
            f'<rect class="{escape(stack.style)}" y="{top}%" height="{height}%"/>'
            for stack, _, top, height in self.segments
            if height
        )
        return mark_safe("".join(shapes))

    def amounts(self) -> str:
        lines = (
            f'<div class="apart"><span class="part-key {escape(style)}">{escape(name)}</span>{escape(text)}</div>'
            for (name, style, _), text, _, _ in self.segments
        )
        return mark_safe("".join(lines))


@dataclass(frozen=True)
class BarChart:
    title: str
    stacks: Sequence[Stack]
    bars: list[Bar]
    scale: list[str]  # the labels of the other axis, the top one first


def bar_chart(
    title: str,
    stacks: Sequence[Stack],
    days: Sequence[date],
    spell: Callable[[float], str],
    unseen_hours: Mapping[date, float] | None = None,
) -> BarChart:
    unit, groups = _grouped(days)
    columns = [[_sum([stack.amounts.get(day, 0) for day in group]) for stack in stacks] for group in groups]
    step, steps = _scale(max((sum(filter(None, column)) for column in columns), default=0))
    every, bars = math.ceil(len(groups) / _MOST_LABELS), []
    for place, (group, column) in enumerate(zip(groups, columns, strict=True)):
        segments, top = [], 100.0
        for stack, amount in zip(stacks, column, strict=True):
            height = (amount or 0) / (step * steps) * 100
            top -= height
            text = "unknown" if amount is None else spell(amount)
            segments.append(Segment(stack, text, round(top, 2), round(height, 2)))
        bars.append(
            Bar(
                title=" to ".join(format_date(day, "D j M Y") for day in dict.fromkeys((group[0], group[-1]))),
                label="" if place % every else format_date(group[0], "M Y" if unit == "month" else "j M"),
                segments=segments[::-1],
                total=spell(sum(filter(None, column))),
                unseen_hours=sum((unseen_hours or {}).get(day, 0) for day in group),
            )
        )
    return BarChart(f"{title} a {unit}", stacks, bars, [_short(step * count) for count in range(steps, -1, -1)])


def _grouped(days: Sequence[date]) -> tuple[str, list[list[date]]]:
    if len(days) <= _MOST_BARS:
        return "day", [[day] for day in days]
    if len(days) <= _MOST_BARS * 7:
        return "week", [list(group) for _, group in groupby(days, lambda day: day.isocalendar()[:2])]
    return "month", [list(group) for _, group in groupby(days, lambda day: (day.year, day.month))]


def _sum(amounts: Sequence[float | None]) -> float | None:
    return sum(filter(None, amounts)) or (None if None in amounts else 0)


def _scale(highest: float) -> tuple[float, int]:
    """A round step, and how many of them reach the highest bar."""
    highest = highest or 1
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 5 >= highest)
    return step, math.ceil(highest / step)


def _short(number: float) -> str:
    size, suffix = next((pair for pair in ((1e6, "M"), (1e3, "k")) if number >= pair[0]), (1, ""))
    return f"{number / size:g}{suffix}"
