from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.admin.attention import concerns
from jobs.models import Attempt, Cluster, Installation, Job, Pool
from quotas.models import Quota, Team
from tests.admin.pages import queued_job
from tests.factories import make_allocation, make_pool, make_team

NOW = timezone.now()
HOURS_AGO = NOW - timedelta(hours=3)


@pytest.fixture(autouse=True)
def _all_is_well(root):
    make_pool(nodes=2)
    team = make_team(guarantee=8, limit=12)
    make_allocation(team, root, HOURS_AGO, count=8)
    queued_job(team, root)
    Installation.objects.update_or_create(pk=1, defaults={"scheduled_at": NOW, "ticked_at": NOW, "watched_at": NOW})


def test_a_healthy_installation_needs_no_attention():
    assert concerns(NOW) == []


@pytest.mark.parametrize(
    ("model", "fault", "message"),
    [
        (Installation, {"ticked_at": HOURS_AGO}, "The worker has had no heartbeat for 3\xa0hours"),
        (Installation, {"scheduled_at": HOURS_AGO}, "The scheduler has had no heartbeat for 3\xa0hours"),
        (Installation, {"watched_at": None}, "The watcher has never run"),
        (Cluster, {"seen_at": HOURS_AGO, "error": "Timed out."}, "Cluster onprem has not been reached since"),
        (Cluster, {"error": "403 on pods"}, "Cluster onprem: 403 on pods"),
        (Cluster, {"unknown_attempts": ["a", "b"]}, "not in the database: 2"),
        (Cluster, {"seen_at": None}, "Slipway is connecting to the cluster onprem"),
        (Cluster, {"open_to_all_teams": False}, "Cluster onprem is open to no team"),
        (Pool, {"scaler_error": "404"}, "Pool onprem/a100 cannot be scaled: 404"),
        (Pool, {"backed_off_until": NOW + timedelta(minutes=5)}, "not be scaled up for 5\xa0minutes"),
        (Pool, {"max_nodes": 1}, "Guarantees add up to 8 a100 GPUs, but the pools have at most 4"),
        (Quota, {"guarantee": 0, "limit": 6}, "2 over its limit of 6"),
        (Team, {"monthly_budget": 0}, "of its $0.00 budget"),
        (Job, {"created_at": HOURS_AGO}, "vision has 1 job that has waited over an hour"),
    ],
)
def test_each_trouble_is_named(model, fault, message):
    model.objects.update(**fault)
    [concern] = concerns(NOW)
    assert message in concern.message


def test_an_old_job_that_was_just_requeued_has_not_waited_long():
    Job.objects.update(created_at=HOURS_AGO)
    Attempt.objects.create(job=Job.objects.get(), number=1, pool=Pool.objects.get(), ended_at=NOW)
    assert concerns(NOW) == []


def test_the_admin_opens_on_it_and_a_clusters_words_stay_text(client):
    Cluster.objects.update(error="<b>403</b>")
    page = client.get("/admin/").text
    assert "Slipway admin" in page
    assert "Cluster onprem: &lt;b&gt;403&lt;/b&gt;" in page
