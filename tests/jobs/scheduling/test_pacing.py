import pytest

from jobs.scheduling.pacing import Pacer


def pauses(cpu_seconds, count):
    pacer, now, found = Pacer(), 1000.0, []
    for _ in range(count):
        now += cpu_seconds
        pacer.spend(cpu_seconds, now)
        found.append(max(pacer.resume_at - now, 0))
        now += found[-1]
    return found


def test_the_passes_of_a_lone_job_meet_no_pause():
    assert pauses(0.03, 6) == [0] * 6


@pytest.mark.parametrize(("cpu_seconds", "pause"), [(0.02, 0.18), (2, 0.5)])
def test_passes_in_a_row_take_a_tenth_of_the_time_but_never_pause_for_long(cpu_seconds, pause):
    assert pauses(cpu_seconds, 50)[-1] == pytest.approx(pause)
