import math

import pytest

from jobs.metrics import curves
from slipway.states import Cause
from tests.factories import make_pool, make_team, make_user
from tests.jobs.api.rows import finish, running, say, start


@pytest.fixture
def user(db):
    make_pool()
    return make_user("ada", make_team())


def points(job):
    return {series.name: series.points for series in curves.series(job)}


def test_each_curve_comes_from_the_chief_or_else_the_first_worker_that_printed_it(user):
    job = running(user, roles={"chief": {}, "worker": {"replicas": 3}})
    say(job, "step=1 loss=9 accuracy=0.9\n", "worker-2")
    say(job, "step=1 loss=8 accuracy=0.8\n", "worker-1")
    say(job, "step=1 loss=1\n", "chief-0")
    assert points(job) == {"accuracy": [(1, 0.8)], "loss": [(1, 1)]}
    assert [series.name for series in curves.series(job, ["loss"])] == ["loss"]


def test_a_later_attempt_replaces_the_curve_from_its_checkpoint_on(user):
    job = running(user)
    say(job, "".join(f"step={step} loss={step}\n" for step in (1, 2, 3, 4)))
    start(finish(job, Cause.PREEMPTED))
    assert curves.last_values([job], "loss") == {job.pk: 4}
    say(job, "step=3 loss=30\n")
    assert points(job) == {"loss": [(1, 1), (2, 2), (3, 30)]}
    assert curves.last_values([job], "loss") == {job.pk: 30}


def test_nan_and_infinities_are_kept_and_are_valid_json(user):
    job = running(user)
    say(job, "step=1 loss=inf\nstep=2 loss=-inf\nstep=3 loss=nan\n")
    assert [curves.json_number(value) for _, value in points(job)["loss"]] == ["Infinity", "-Infinity", "NaN"]


def test_a_summary_leaves_out_what_a_later_attempt_replaced_and_what_is_not_finite(user):
    job = running(user)
    say(job, "step=1 loss=5\nstep=2 loss=inf\nstep=3 loss=nan\nstep=4 loss=0.1\nstep=5 loss=9\n")
    start(finish(job, Cause.PREEMPTED))
    say(job, "step=4 loss=2 acc=nan\nstep=5 loss=3\n")
    found = curves.summaries([job])[job.pk]
    assert found["loss"] == curves.Summary(last_step=5, last=3, lowest=2, highest=5)
    assert math.isnan(found["acc"].last) and found["acc"].best("max") is None


@pytest.mark.parametrize("max_points", [10, 11, 100, 500])
def test_downsampling_keeps_the_ends_the_spikes_and_a_lone_nan(max_points):
    special = {1234: 1e9, 4321: -1e9, 7777: math.nan}
    steps = range(10_001)
    kept = dict(curves.downsample(steps, [special.get(step, math.sin(step)) for step in steps], max_points))
    assert len(kept) <= max_points
    assert {0, 10_000, *special} <= kept.keys()
    assert list(kept) == sorted(kept)
