import base64

import pytest
from django.utils import timezone

from jobs.models import Cluster, Job
from jobs.scheduling.passes import run_pass
from slipway.states import Cause
from tests.factories import make_team, make_user
from tests.jobs.api.conftest import Api, errors
from tests.jobs.api.rows import finish, queued, replica_of, running, say, spec, start

YAML = "name: A job\nimage: busybox\nroles: {worker: {gpus: 1}}\nenv: {A: 1e-4, B: 3.10, C: no, D: 007}\n"


def ids(response):
    return [job["id"] for job in response.json()["results"]]


def test_a_submission_answers_with_the_job_and_where_it_is(api):
    response = api.post("jobs/", spec(2, 2))
    job = response.json()
    assert (response.status_code, response["Location"]) == (201, f"/api/v1/jobs/{job['id']}/")
    wanted = {"name": "A job", "team": "vision", "owner": "ada", "state": "queued", "gpus": 4, "attempts": []}
    assert job.items() >= (wanted | {"estimated_start": None, "gpu_hours": 0, "cost": 0, "currency": "$"}).items()
    assert job["reason"].keys() == {"code", "message"}


def test_a_submission_takes_few_queries(api, django_assert_max_num_queries):
    api.get("me/")  # a token's first use is noted
    with django_assert_max_num_queries(11):  # of which two are this test's savepoint
        assert api.post("jobs/", spec()).status_code == 201


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_values_stay_as_typed(api, encoding):
    response = api.generic("POST", "jobs/", YAML.replace("\n", "\r\n").encode(encoding), "application/yaml")
    assert response.json()["spec"]["env"] == {"A": "1e-4", "B": "3.10", "C": "no", "D": "007"}


def test_a_bad_spec_names_each_field_by_its_path(api):
    found = errors(api.post("jobs/", spec(gpus="many", imgae="x")), 400)
    assert found.keys() == {"roles.worker.gpus", "imgae"}
    assert not Job.objects.exists()


def test_a_key_gives_the_first_job_again_but_only_for_the_same_spec(api):
    first, again, other = (api.post("jobs/", spec(gpus=n), headers={"Idempotency-Key": "k"}) for n in (1, 1, 2))
    assert first.json()["id"] == again.json()["id"] == Job.objects.get().pk
    errors(other, 409)
    assert "Idempotency-Key" in errors(api.post("jobs/", spec(), headers={"Idempotency-Key": "k" * 201}), 400)


def test_files_are_shown_on_the_detail_route_only(api):
    files = {"a.txt": "text", "bin/run": {"base64": base64.b64encode(b"\0\xff").decode(), "executable": True}}
    made = api.post("jobs/", spec(files=files)).json()
    assert api.get(f"jobs/{made['id']}/").json()["spec"]["files"] == files
    assert "files" not in made["spec"] | api.get("jobs/").json()["results"][0]["spec"]


def test_a_job_shows_its_attempts_and_what_they_cost(api, user):
    job = start(finish(running(user, 2), Cause.PREEMPTED))
    shown = api.get(f"jobs/{job.pk}/").json()
    summary = [(a["number"], a["cluster"], a["gpu_type"], a["outcome"]) for a in shown["attempts"]]
    assert summary == [(1, "onprem", "a100", "preempted"), (2, "onprem", "a100", None)]
    assert [replica["name"] for replica in shown["attempts"][1]["replicas"]] == ["worker-0", "worker-1"]
    assert shown["attempts"][1]["placement_notes"][0]["chosen"]
    assert shown["cost"] == pytest.approx(2 * shown["gpu_hours"], abs=1e-4)
    assert shown["gpu_hours"] > 0


def test_a_waiting_job_shows_its_place_and_its_promise(api, user):
    running(user, gpus=4, max_runtime="1h")
    job = queued(user, gpus=4)
    run_pass()
    shown = api.get(f"jobs/{job.pk}/").json()
    assert (shown["place"], shown["start_is_promised"]) == (1, True)
    assert shown["estimated_start"] > timezone.now().isoformat()


def test_a_job_on_a_silent_cluster_is_stale(api, user):
    ended, live = finish(running(user)), running(user)
    assert not api.get(f"jobs/{live.pk}/").json()["stale"]
    Cluster.objects.update(seen_at=None)
    assert [api.get(f"jobs/{job.pk}/").json()["stale"] for job in (ended, live)] == [False, True]


def test_a_failed_job_leads_with_the_replica_that_failed_first(api, user):
    job = running(user, 2)
    say(job, "noise\n" * 100 + "\x1b[31mModuleNotFoundError: No module named 'cv2'\x1b[0m\n", "worker-1")
    job.attempts.get().replicas.filter(pk=replica_of(job, "worker-1").pk).update(state="failed", exit_code=1)
    failure = api.get(f"jobs/{finish(job, Cause.REPLICA_FAILED, 'worker-1').pk}/").json()["failure"]
    assert (failure["replica"], failure["exit_code"]) == ("worker-1", 1)
    assert failure["last_lines"] == "noise\n" * 39 + "ModuleNotFoundError: No module named 'cv2'\n"
    assert "opencv" in failure["diagnosis"]["advice"]


def test_a_failure_may_have_no_replica_to_blame(api, user):
    failure = api.get(f"jobs/{finish(running(user), Cause.TIME_LIMIT).pk}/").json()["failure"]
    assert (failure["replica"], failure["exit_code"]) == (None, None)
    assert "max_runtime" in failure["diagnosis"]["advice"]


def test_pages_hold_each_job_once_while_new_ones_arrive(api, user):
    made, seen, link = [queued(user).pk for _ in range(7)], [], "jobs/?limit=3"
    while link:
        response = api.get(link)
        seen += ids(response)
        link = response.json()["next"]
        queued(user)
    assert seen == made[::-1]


def test_a_list_leaves_out_the_replicas_only_if_asked_to(api, user):
    running(user)
    (whole,), (brief,) = (api.get(f"jobs/{query}").json()["results"] for query in ("", "?replicas=false"))
    assert whole["attempts"][0].pop("replicas")
    assert brief["attempts"] == whole["attempts"] and brief.keys() == whole.keys()


def test_a_list_takes_the_same_queries_however_long(api, user, django_assert_num_queries):
    for _ in range(6):
        finish(running(user, 2))
    api.get("me/")
    with django_assert_num_queries(6) as queries:
        assert len(ids(api.get("jobs/"))) == 6
    assert not any("COUNT(" in query["sql"] for query in queries)


def test_a_list_is_filtered_and_ordered(api, user, team):
    speech = make_team("speech")
    speech.memberships.create(user=user)
    done = finish(running(user, name="ResNet big baseline", team="vision")).pk
    theirs, other = queued(make_user("bo", team)).pk, queued(user, team="speech", name="100%").pk
    for query, wanted in {
        "search=baseline+resnet": [done],
        f"search={theirs}": [theirs],
        "search=%25": [other],
        "state=unfinished": [other, theirs],
        "state=succeeded&state=failed": [done],
        "team=speech": [other],
        "team=nobody": [],
        "owner=bo": [theirs],
        "owner=me&order=oldest": [done, other],
    }.items():
        assert ids(api.get(f"jobs/?{query}")) == wanted, query
    assert "queued" in errors(api.get("jobs/?state=lost"), 400)["state"]


@pytest.mark.parametrize("cursor", ["?", "p=never", "p=\0", "o=x"])
def test_a_made_up_cursor_is_refused(api, user, cursor):
    query = {"cursor": base64.b64encode(cursor.encode()).decode() if "=" in cursor else "a"}
    for route in ("jobs/", f"jobs/{queued(user).pk}/events/"):
        assert "cursor" in errors(api.get(route, query), 400)


def test_only_the_owner_and_leads_change_a_job(user, team):
    job = queued(user)
    teammate, lead = Api(make_user("bo", team)), Api(make_user("cy", team, lead=True))
    for action in ("cancel", "resize"):
        assert "ada" in errors(teammate.post(f"jobs/{job.pk}/{action}/", {"workers": 2}), 403)[""]
    assert [lead.post(f"jobs/{job.pk}/cancel/").json()["state"] for _ in range(2)] == ["cancelled"] * 2
    assert [event["state"] for event in lead.get(f"jobs/{job.pk}/events/").json()["results"]] == ["queued", "cancelled"]


def test_only_a_job_that_has_ended_is_retried(api, user):
    job = running(user)
    errors(api.post(f"jobs/{job.pk}/retry/"), 409)
    response = api.post(f"jobs/{finish(job).pk}/retry/")
    assert (response.status_code, response.json()["state"], Job.objects.count()) == (201, "queued", 2)


def test_a_resize_is_checked_and_then_waits_for_capacity(api, user):
    route = f"jobs/{running(user).pk}/resize/"
    for body, path in [({"workers": 0}, "workers"), ({"workers": 99}, "workers"), ({"worker": 2}, "worker"), ([], "")]:
        assert path in errors(api.post(route, body), 400)
    assert api.post(route, {"workers": 3}).json().items() >= {"state": "running", "wanted_workers": 3}.items()


def test_a_preview_stores_nothing_and_shows_no_secret(api):
    api.post("teams/vision/secrets/", {"name": "KEY", "value": "hunter2"})
    response = api.post("jobs/preview/", spec(2, 2, secrets=["KEY"]))
    shown = response.json()
    assert (shown["starts_now"], shown["price_per_hour"], shown["placement"]["cluster"]) == (True, 8, "onprem")
    assert {"Job", "Service"} <= {manifest["kind"] for manifest in shown["manifests"]}
    assert "hunter2" not in response.text
    assert base64.b64encode(b"hunter2") not in response.content
    assert not Job.objects.exists()


def test_an_import_gives_specs_with_notes(api):
    worker = {"replicas": 2, "template": {"spec": {"hostNetwork": True, "containers": [{"image": "busybox"}]}}}
    tfjob = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "spec": {"tfReplicaSpecs": {"Worker": worker}}}
    [job] = api.post("jobs/import/", tfjob).json()["jobs"]
    assert any("hostNetwork" in note for note in job["notes"])
    assert api.post("jobs/", job["spec"]).json()["spec"]["roles"]["worker"]["replicas"] == 2
    errors(api.post("jobs/import/", {"kind": "Pod"}), 400)


def test_a_sweep_is_made_ranked_and_cancelled(api, team):
    made = api.post("sweeps/", {"job": spec(), "grid": {"RATE": [1, 2, 3]}, "metric": "loss"}).json()
    jobs = [Job.objects.get(pk=entry["id"]) for entry in made["jobs"]]
    for job, loss in zip(jobs, ["nan", 2, 1], strict=True):
        say(start(job), f"loss={loss}\n")
    route = f"sweeps/{made['id']}/"
    assert [entry["value"] for entry in api.get(route).json()["jobs"]] == [1, 2, "NaN"]
    assert [api.get(route + query).json()["best"] for query in ("", "?goal=max")] == [jobs[2].pk, jobs[1].pk]
    assert len(ids(api.get(f"jobs/?sweep={made['id']}"))) == 3
    errors(Api(make_user("bo", team)).post(f"{route}cancel/"), 403)
    api.post(f"{route}cancel/")
    assert api.get("sweeps/").json()["results"][0]["states"] == {"stopping": 3}
