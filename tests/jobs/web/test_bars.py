from datetime import date, timedelta

import pytest

from jobs.web.bars import Stack, bar_chart
from quotas import days

MONDAY = date(2026, 3, 2)


def chart(count, *stacks):
    return bar_chart("Hours", stacks, list(days.each(MONDAY, MONDAY + timedelta(count - 1))), "{:g}".format)


def test_amounts_stand_on_each_other_below_a_round_scale():
    found = chart(2, Stack("a", "", {MONDAY: 30}), Stack("b", "", {MONDAY: 10}))
    assert found.scale == ["40", "30", "20", "10", "0"]
    assert [(one.stack.name, one.top, one.height) for one in found.bars[0].segments] == [
        ("b", 0, 25),
        ("a", 25, 75),
    ]
    assert [bar.total for bar in found.bars] == ["40", "0"]


def test_an_unknown_amount_does_not_read_as_zero():
    assert chart(1, Stack("a", "", {MONDAY: None})).bars[0].segments[0].text == "unknown"


@pytest.mark.parametrize(("count", "unit", "first"), [(92, "day", "1"), (93, "week", "7"), (3660, "month", "30")])
def test_a_long_period_goes_by_week_or_month_and_keeps_its_sum(count, unit, first):
    found = chart(count, Stack("a", "", {MONDAY + timedelta(offset): 1 for offset in range(count)}))
    assert (found.title, found.bars[0].total) == (f"Hours a {unit}", first)
    assert sum(int(bar.total) for bar in found.bars) == count


def test_a_name_stays_text():
    (bar,) = chart(1, Stack("<b>&", "series-0", {MONDAY: 1})).bars
    assert bar.amounts() == '<div class="apart"><span class="part-key series-0">&lt;b&gt;&amp;</span>1</div>'
    assert bar.rectangles() == '<rect class="series-0" y="0.0%" height="100.0%"/>'
