from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs import lifecycle
from jobs.models import Cluster, Pool, TeamAccess, Volume
from jobs.scheduling.forecast import forecast, why_never_runs
from jobs.scheduling.passes import run_pass
from quotas.models import Quota
from tests.factories import gpu_type, make_pool
from tests.jobs.scheduling.rows import attempt_of, fresh, submit, unsaved


def draft(team, *args, **keys):
    return unsaved(team, team.memberships.get().user, *args, **keys)


def refused(team, *args, **keys):
    return [str(problem) for problem in why_never_runs(draft(team, *args, **keys))]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"gpus": 6}, "roles.worker.gpus: One worker needs 6 GPUs; the largest node, in cloud/a100, has 4 GPUs."),
        (
            {"roles": {"worker": {"gpus": 1}, "ps": {"memory": "1Ti"}}},
            "roles.ps.memory: One ps needs 1Ti of memory; the largest node, in cloud/a100, has 256Gi of memory.",
        ),
        ({"replicas": 4}, "roles: The job needs 16 GPUs; the limit of vision is 12 a100 GPUs."),
        (
            {"replicas": 4, "gpus": 3, "placement": {"clusters": ["cloud"]}},
            "roles: No pool can take the job. cloud/a100: "
            "The job needs 4 nodes of 4 GPUs, 32 CPU and 256Gi of memory; the pool has at most 3.",
        ),
        ({"gpu_types": ["a100", "b200"]}, "gpu_types: vision has no GPU type called b200. It has: a100."),
        (
            {"placement": {"clusters": ["mars"]}},
            "placement.clusters: vision has no cluster called mars. It has: cloud, onprem.",
        ),
        (
            {"placement": {"max_price": 0.5}},
            "placement.max_price: No pool can take the job. "
            "cloud/a100: It costs $3.00 per GPU-hour; the job's max_price is $0.50. "
            "onprem/a100: It costs $1.00 per GPU-hour; the job's max_price is $0.50.",
        ),
    ],
)
def test_a_job_that_can_never_run_is_refused_with_the_numbers(vision, onprem, cloud, keys, problem):
    assert refused(vision, **keys) == [problem]


def test_the_member_cap_and_a_missing_quota_are_problems(vision, onprem):
    make_pool("new", "h100", gpu_type=gpu_type("h100"))
    assert refused(vision, gpu_types=["h100"]) == ["gpu_types: vision has no quota for h100. It has quota for a100."]
    vision.max_gpus_per_member = 2
    vision.save()
    assert refused(vision) == ["roles.worker.gpus: The job needs 4 GPUs; a member of vision may hold 2."]
    Quota.objects.all().delete()
    assert refused(vision) == ["team: vision has no GPU quota. An admin can give it one."]
    assert refused(vision, gpus=0) == []


def test_access_volumes_and_a_write_off_can_leave_no_pool(vision, onprem):
    assert refused(vision, volumes=[Volume.objects.create(name="data").pk])[0].startswith("volumes: No pool can")
    Cluster.objects.update(written_off_at=timezone.now())
    assert "written off" in refused(vision)[0]
    TeamAccess.objects.create(cluster=onprem.cluster, team=vision, allowed=False)
    assert refused(vision) == ["team: No pool is open to vision. An admin can add one."]


def test_a_pool_that_is_temporarily_unavailable_causes_no_refusal(vision, cloud, django_assert_num_queries):
    Cluster.objects.update(draining=True, seen_at=None)
    Pool.objects.update(backed_off_until=timezone.now() + timedelta(hours=1))
    job = draft(vision, 3, 4)
    with django_assert_num_queries(3):
        assert why_never_runs(job) == []


def test_a_fixed_pool_counts_the_nodes_that_it_has_beyond_those_declared(vision):
    make_pool(nodes=2, max_nodes=1)
    assert refused(vision, 2, 4) == []


def test_a_forecast_gives_the_pool_the_price_and_the_replicas_and_stores_nothing(vision, onprem, cloud):
    job = draft(vision, 2, 4)
    with CaptureQueriesContext(connection) as queries:
        found = forecast(job)
    assert (found.starts_now, found.scales, found.pool, found.gpu_type) == (True, True, cloud, "a100")
    assert (found.price_per_hour, [replica.name for replica in found.replicas]) == (
        Decimal(24),
        ["worker-0", "worker-1"],
    )
    assert all(query["sql"].split()[0] == "SELECT" and "FOR " not in query["sql"] for query in queries)


def test_a_forecast_is_the_answer_that_the_job_then_gets(vision, onprem):
    first = submit(vision, max_runtime="1h")
    run_pass()
    lifecycle.mark_running(attempt_of(first))
    for _ in range(2):
        job = draft(vision, max_runtime="2h")
        found = forecast(job)
        lifecycle.enqueue([job])
        run_pass()
        job = fresh(job)
        assert (found.starts_now, found.pool, found.estimated_start is not None) == (False, onprem, True)
        assert (found.code, found.message, found.place) == (job.reason_code, job.reason_message, job.place)
        assert (found.estimated_start, found.promised) == (job.estimated_start, job.start_is_promised)


def test_a_forecast_says_that_the_job_would_preempt(vision, speech):
    make_pool(nodes=3)
    jobs = [submit(vision) for _ in range(3)]
    run_pass()
    found = forecast(draft(speech))
    assert (found.preempts, found.code) == (True, "preempting")
    assert {fresh(job).state for job in jobs} == {"starting"}


def test_a_forecast_for_a_job_that_can_run_nowhere_has_no_pool(vision):
    found = forecast(draft(vision))
    assert (found.code, found.pool, found.gpu_type, found.price_per_hour) == ("cannot_run", None, None, 0)


@pytest.mark.parametrize("must_wait", [False, True])
def test_a_forecast_gives_the_charge_and_its_price_and_says_why(vision, onprem, must_wait):
    if must_wait:
        submit(vision)
    found = forecast(draft(vision, roles={"worker": {"gpus": 1, "memory": "250Gi"}}))
    assert (found.starts_now, found.gpus, found.charged_gpus, found.price_per_hour) == (not must_wait, 1, 4, 4)
    assert "charged for 4 a100 GPUs, not 1, since its memory" in found.warnings[0]
