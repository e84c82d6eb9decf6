from datetime import UTC, datetime, timedelta

from jobs.models import Secret, Volume
from jobs.scheduling.passes import run_pass
from tests.factories import make_allocation, make_team, make_user
from tests.jobs.api.conftest import Api, errors
from tests.jobs.api.rows import queued, running

NOON = datetime(2026, 3, 10, 12, tzinfo=UTC)


def test_me_names_the_user_and_their_teams(api):
    wanted = {"username": "ada", "admin": False, "teams": [{"slug": "vision", "lead": False}]}
    assert api.get("me/").json().items() >= wanted.items()


def test_a_team_shows_quotas_use_budgets_and_volumes(api, user, team):
    team.quotas.update(monthly_gpu_hours=100)
    Volume.objects.create(name="data").grants.create(team=team, read_only=True)
    running(user, gpus=3)
    make_team("speech")
    [shown] = api.get("teams/").json()["results"]
    assert shown["quotas"][0].items() >= {"gpu_type": "a100", "guarantee": 8, "limit": 12, "in_use": 3}.items()
    assert (shown["budgets"][0]["allowed"], shown["volumes"][0]["read_only"]) == (100, True)
    assert api.get("teams/vision/").json()["quotas"] == shown["quotas"]


def test_teams_take_the_same_queries_however_many(api, user, django_assert_max_num_queries):
    for number in range(10):
        make_team(f"team-{number}", monthly_budget=5).memberships.create(user=user)
    with django_assert_max_num_queries(9):
        assert len(api.get("teams/").json()["results"]) == 11


def test_the_queue_is_in_the_order_of_the_line(api, user):
    running(user, gpus=4)
    normal, high = queued(user), queued(user, priority="high")
    run_pass()
    unseen = queued(user)
    first = api.get("teams/vision/queue/?limit=2").json()
    assert [job["id"] for job in first["results"] + api.get(first["next"]).json()["results"]] == [
        job.pk for job in (high, normal, unseen)
    ]


def test_usage_comes_as_json_and_as_csv_without_formulas(api, team):
    make_allocation(team, make_user("+cmd", team), NOON, NOON + timedelta(hours=2))
    make_allocation(make_team("speech"), make_user("bo"), NOON, NOON + timedelta(hours=2))
    query = "usage/?last=2026-03-31&by=day,member"
    [row] = api.get(query).json()["results"]
    assert (row["day"], row["member"], row["gpu_hours"], row["cost"]) == ("2026-03-10", "+cmd", 8, 16)
    csv = "day,member,gpu_hours,cost\r\n2026-03-10,'+cmd,8.0000,16.0000\r\n"
    assert api.get(f"teams/vision/{query}&format=csv").text == csv
    assert api.get(query, headers={"Accept": "text/csv"}).text == csv
    assert "gpu_type" in errors(api.get("usage/?by=colour"), 400)[""]
    assert "first" in errors(api.get("usage/?first=soon"), 400)


def test_a_secret_goes_in_as_typed_and_never_comes_out(api, team):
    route = "teams/vision/secrets/"
    for typed in ("007", "true", "1.50", "12"):
        made = api.post(route, f"name: KEY\nvalue: {typed}\npersonal: true", "application/yaml")
        assert (made.status_code, Secret.objects.get().value) == (201, typed)
    assert api.get(route).json()["results"] == [made.json()]
    assert made.json().keys() == {"name", "personal", "registry", "updated_at"}
    teammate = Api(make_user("bo", team))
    assert teammate.get(route).json()["results"] == []
    errors(teammate.delete(f"{route}KEY/?personal=true"), 404)
    errors(api.delete(f"{route}KEY/"), 404)
    assert api.delete(f"{route}KEY/?personal=true").status_code == 204
    assert not Secret.objects.exists()


def test_clusters_show_their_pools(api, user):
    running(user)
    [cluster] = api.get("clusters/").json()["results"]
    assert (cluster["name"], cluster["health"]) == ("onprem", "healthy")
    assert cluster["pools"][0].items() >= {"price": 2, "nodes_ready": 1, "gpus_used": 1, "gpus_free": 3}.items()
