from types import SimpleNamespace

import pytest

from jobs.clusters import scaling
from tests.factories import make_cluster, make_pool
from tests.jobs.scheduling.test_concurrency import together


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("state", "calls"), [({}, 2), ({"seen_at": None}, 1)], ids=["answers", "hangs"])
def test_a_management_cluster_that_hangs_takes_one_thread_for_all_of_its_pools(monkeypatch, state, calls):
    def resize(pool):
        """Stands in for a call that has not returned when the next pool's turn comes."""
        resized.append(pool)
        if pool == first:
            together(lambda: scaling.scale(second.pk))

    management, resized = make_cluster("management", **state), []
    first, second = (make_pool("cloud", name, management_cluster=management) for name in ("one", "two"))
    monkeypatch.setattr(scaling, "scaler_of", lambda _: SimpleNamespace(resize=resize))
    scaling.scale(first.pk)
    assert len(resized) == calls
