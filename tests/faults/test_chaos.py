"""`make chaos` runs this with 200 jobs."""

import os
import time

import pytest

from tests.e2e.admin import changed, sql
from tests.e2e.checker import Checker
from tests.e2e.jobs import workers
from tests.e2e.waiting import wait_for
from tests.faults.chaos import LIMITS, Chaos

pytestmark = pytest.mark.alone

JOBS = int(os.environ.get("SLIPWAY_CHAOS_JOBS", 20))
SEED = int(os.environ.get("SLIPWAY_CHAOS_SEED", 1))


@pytest.mark.timeout(600 + 12 * JOBS)
@pytest.mark.busy
def test_the_promises_hold_through_random_faults(sandbox):
    before = len(sql(sandbox, "SELECT id FROM jobs_job"))
    chaos = Chaos(sandbox, SEED)
    with Checker(sandbox, LIMITS) as checker:
        chaos.run(JOBS)
        calm = time.monotonic()
        wait_for(chaos.leaks, 90, until=lambda leaks: not leaks, every=1)
        settled = time.monotonic() - calm
    causes = sql(sandbox, "SELECT cause, count(*) FROM jobs_attempt GROUP BY cause ORDER BY 2 DESC")
    print(f"\n{JOBS} jobs, seed {SEED}; settled {settled:.0f} s after the last of the faults {dict(chaos.faults)}")
    print(f"Attempts by cause: { ({row['cause']: row['count'] for row in causes}) }; most GPUs: {dict(checker.peak)}")
    assert checker.violations == []
    assert len(sql(sandbox, "SELECT id FROM jobs_job")) - before == len(chaos.expected) == JOBS
    assert list(chaos.wrongs()) == []


def test_the_checker_fails_if_gpus_come_back_before_the_pods_have_ended(sandbox, submit):
    release_early = """
        CREATE OR REPLACE FUNCTION release_early() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.released_at := NEW.stopping_at; RETURN NEW; END';
        CREATE TRIGGER release_early BEFORE UPDATE OF stopping_at ON jobs_attempt
            FOR EACH ROW EXECUTE FUNCTION release_early()
    """
    with changed(sandbox, "quotas_quota", guarantee=0, limit=2), Checker(sandbox, {"vision": 2}) as checker:
        stubborn = submit('trap "" TERM; echo started; while true; do sleep 1; done', workers(1, 2))
        stubborn.prints("started")
        submit(roles=workers(1, 2)).reason_says("with 2 in use")
        sql(sandbox, release_early)
        try:
            stubborn.post("cancel")
            assert wait_for(lambda: checker.violations) == ["vision holds 4 GPUs, over its limit of 2"]
        finally:
            sql(sandbox, "DROP TRIGGER release_early ON jobs_attempt")
            sql(sandbox, "UPDATE quotas_allocation SET ended_at = now() WHERE ended_at IS NULL")
    stubborn.cut_grace_short()
