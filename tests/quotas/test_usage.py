import csv
import io
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from quotas import usage
from quotas.usage import Row
from tests.factories import make_allocation, make_team, make_user

pytestmark = pytest.mark.django_db
LATER = datetime(2030, 1, 1, tzinfo=UTC)


def at(month, day, hour=0):
    return datetime(2026, month, day, hour, tzinfo=UTC)


def hours_by_day(team, first, last, now=LATER):
    return {row.day.day: row.gpu_hours for row in usage.report([team], first, last, ["day"], now)}


def test_an_allocation_is_split_at_the_end_of_a_month():
    team = make_team()
    make_allocation(team, make_user(), at(1, 31, 22), at(2, 1, 3), count=2, price=Decimal("1.5"))
    assert usage.report([team], date(2026, 1, 1), date(2026, 1, 31), now=LATER) == [Row(gpu_hours=4, cost=6)]
    assert usage.report([team], date(2026, 2, 1), date(2026, 2, 28), now=LATER) == [Row(gpu_hours=6, cost=9)]
    assert usage.report([team], date(2026, 3, 1), date(2026, 3, 31), now=LATER) == []


def test_an_open_allocation_counts_up_to_now():
    team = make_team()
    make_allocation(team, make_user(), at(1, 1, 20), count=1)
    assert hours_by_day(team, date(2026, 1, 1), date(2026, 1, 31), now=at(1, 3, 5)) == {1: 4, 2: 24, 3: 5}
    assert hours_by_day(team, date(2026, 2, 1), date(2026, 2, 28), now=at(1, 3, 5)) == {}


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", date(2026, 3, 29), 23),
        ("Europe/Berlin", date(2026, 10, 25), 25),
        ("America/Havana", date(2026, 3, 8), 23),  # has no midnight
        ("America/Havana", date(2026, 11, 1), 25),  # has two
        ("Australia/Lord_Howe", date(2026, 4, 5), 24.5),
    ],
)
def test_a_day_on_which_the_clocks_change_has_its_true_length(settings, zone, day, hours):
    settings.TIME_ZONE = zone
    team, before, after = make_team(), day - timedelta(days=1), day + timedelta(days=1)
    make_allocation(team, make_user(), at(1, 1), count=1)
    assert hours_by_day(team, before, after) == {before.day: 24, day.day: hours, after.day: 24}


def test_rows_are_split_as_asked_and_hold_only_the_given_teams():
    team, ada, bob = make_team(), make_user("ada"), make_user("bob")
    make_allocation(team, bob, at(1, 1), at(1, 1, 1), count=1, price=1, cluster="cloud")
    make_allocation(team, bob, at(1, 2), at(1, 2, 1), count=1, price=3, cluster="cloud")
    make_allocation(team, ada, at(1, 1), at(1, 1, 2), count=4, price=0, gpu="h100")
    make_allocation(make_team("speech"), ada, at(1, 1))
    assert usage.report([team], date(2026, 1, 1), date(2026, 1, 9), ["member", "team", "gpu_type", "cluster"]) == [
        Row(team="vision", member="ada", gpu_type="h100", cluster="onprem", gpu_hours=8, cost=0),
        Row(team="vision", member="bob", gpu_type="a100", cluster="cloud", gpu_hours=2, cost=4),
    ]
    assert usage.report([], date(2026, 1, 1), date(2026, 1, 9)) == []


def test_the_days_add_up_to_what_the_allocations_used(settings):
    settings.TIME_ZONE = "America/Havana"
    team, user, dice = make_team(), make_user(), random.Random(1)
    starts = [at(10, 28) + timedelta(minutes=dice.randrange(10_000)) for _ in range(200)]
    rows = [make_allocation(team, user, start, start + timedelta(minutes=dice.randrange(4000))) for start in starts]
    days = usage.report([team], date(2026, 10, 1), date(2026, 11, 30), ["day"], LATER)
    assert sum(day.gpu_hours for day in days) == pytest.approx(sum(row.gpu_hours(LATER) for row in rows))


@pytest.mark.parametrize(
    ("first", "last", "by", "error"),
    [
        (date(2026, 1, 1), date(2026, 1, 1), ["colour"], "cannot be split by 'colour'. Use any of: day, team"),
        (date(2026, 1, 2), date(2026, 1, 1), [], "is after the last"),
        (date(2000, 1, 1), date(2026, 1, 1), [], "at most 3,660 days"),
        (date.max, date.max, [], "years 1970 to 9000"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(first, last, by, error):
    with pytest.raises(usage.UsageError, match=error):
        usage.report([], first, last, by)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r\n=1"])
def test_a_name_cannot_become_a_formula(name):
    text = usage.to_csv([Row(member=name, gpu_hours=1.5, cost=Decimal(3))])
    assert list(csv.reader(io.StringIO(text, newline=""))) == [
        ["member", "gpu_hours", "cost"],
        [f"'{name}", "1.5000", "3.0000"],
    ]


def test_an_empty_report_keeps_its_header():
    assert usage.to_csv([], ["team", "day"]) == "team,day,gpu_hours,cost\r\n"
