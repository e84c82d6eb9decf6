import pytest

from jobs.scheduling.pacing import rest_after


@pytest.mark.parametrize(
    ("cpu", "newcomers", "earlier", "rest"),
    [(2, 0, 5, 0), (2, 5, 0, 0), (0.01, 5, 5, 0), (0.05, 1, 1, 0.5), (2, 5, 5, 1)],
)
def test_only_a_costly_pass_in_a_run_of_submissions_rests(cpu, newcomers, earlier, rest):
    assert rest_after(cpu, newcomers, earlier) == pytest.approx(rest)
