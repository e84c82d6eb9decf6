import subprocess
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from jobs.coordination import wakeups
from jobs.models import Job, Sweep, Template
from jobs.submission.submitting import spec_of
from jobs.web.exports import exports
from jobs.web.fields import FIELDS
from slipway.spec import parse_spec, read_document
from tests.factories import make_team, make_user
from tests.jobs.web.stand_in import start, submit

TYPED = {"nonce": "n", "name": "A job", "image": "busybox", "roles.worker.replicas": "2", "roles.worker.gpus": "4"}
TFJOB = (Path(__file__).parents[2] / "slipway/spec/tfjob.yaml").read_text()


def test_one_form_sent_twice_is_one_job_and_sent_changed_is_another(client, ada):
    first, again = (client.post("/jobs/new/", TYPED) for _ in range(2))
    assert first.url == again.url == Job.objects.get().get_absolute_url()
    assert client.post("/jobs/new/", TYPED | {"name": "Changed"}).url != first.url


def test_values_to_sweep_make_a_sweep(client, ada):
    response = client.post("/jobs/new/", TYPED | {"sweep.values": "LR: [1e-4, 0.1]"})
    assert response.url == Sweep.objects.get().get_absolute_url()
    assert sorted(job.spec["env"]["LR"] for job in Job.objects.all()) == ["0.1", "1e-4"]


def test_the_preview_stores_nothing_and_shows_the_wait_the_price_and_the_quota(client, ada):
    start(submit(ada, workers=2, gpus=4, max_runtime="1h"))
    page = client.post("/jobs/new/preview/", TYPED | {"name": "", "image": "", "roles.worker.replicas": "1"}).text
    for said in ("It would wait", "$8.00 an hour", "8 in use + 4 of 12", "promise", "tick “Keep outputs”"):
        assert said in page
    assert Job.objects.count() == 1


def test_a_template_keeps_its_files_and_is_never_overwritten_unasked(client, ada):
    typed = TYPED | {"files": '{"a.py": "print()"}'}
    assert "Saved" in client.post("/jobs/new/template/", typed).text
    assert "another template" in client.post("/jobs/new/template/", typed | {"image": "other"}).text
    texts = client.get(f"/jobs/new/?template={Template.objects.get().pk}").context["form"].texts
    client.post("/jobs/new/", texts)
    assert spec_of(Job.objects.get())["files"] == {"a.py": "print()"}


def test_another_teams_job_or_template_is_no_starting_point(client, ada):
    job = submit(make_user("eve", speech := make_team("speech")))
    template = Template.objects.create(team=speech, name="Theirs", spec=job.spec)
    for query in (f"from={job.pk}", f"template={template.pk}", "template=x", "from=%00"):
        assert client.get(f"/jobs/new/?{query}").status_code == 404


def test_an_example_is_offered_only_if_it_has_an_image(client, ada, settings):
    settings.SLIPWAY_PYTORCH_EXAMPLE_IMAGE, settings.SLIPWAY_RAY_EXAMPLE_IMAGE = "", "lab/ray:2"
    home = client.get("/").text
    assert "?example=ray" in home and "?example=pytorch" not in home
    texts = client.get("/jobs/new/?example=ray").context["form"].texts
    assert (texts["framework"], texts["image"]) == ("ray", "lab/ray:2")


def test_an_uploaded_tfjob_fills_the_form_and_shows_its_notes(client, ada):
    response = client.post("/jobs/import/", {"file": SimpleUploadedFile("job.yaml", TFJOB.encode("utf-16"))})
    assert response.context["form"].texts["image"]
    assert "Not carried over" in response.text


def test_a_pasted_pytorchjob_fills_the_form(client, ada):
    text = (Path(__file__).parents[2] / "slipway/spec/pytorchjob.yaml").read_text()
    texts = client.post("/jobs/import/", {"text": text}).context["form"].texts
    assert (texts["framework"], texts["roles.worker.replicas"]) == ("pytorch", "4")


def test_an_upload_in_another_encoding_is_refused_with_its_line(client, ada):
    upload = SimpleUploadedFile("job.yaml", "image: x\nname: café\n".encode("cp1252"))
    assert "Line 2: This is not UTF-8" in client.post("/jobs/import/", {"file": upload}).text


def test_of_several_tfjobs_one_is_chosen(client, ada):
    text = f"{TFJOB}\n---\n{TFJOB}"
    assert "It holds 2 jobs" in client.post("/jobs/import/", {"text": text}).text
    assert "Notes from the import" in client.post("/jobs/import/", {"text": text, "choice": 2}).text


def test_every_public_tfjob_fills_the_form_or_is_refused_with_a_cause(client, ada, settings):
    files = [path for path in (settings.ASSETS.parent / "shared/tfjobs").rglob("*") if path.suffix in (".yaml", ".yml")]
    if not files:
        pytest.skip("There is no ../shared/tfjobs.")
    for path in files:
        context = client.post(
            "/jobs/import/", {"file": SimpleUploadedFile("f", path.read_bytes()), "choice": 1}
        ).context
        assert context.get("problems") or context["form"].texts["name"], path


def test_yaml_that_is_refused_stays_in_its_box(client, ada):
    response = client.post("/jobs/import/", {"text": "name: mine\nimage: [busybox"})
    assert "This is not valid YAML" in response.text
    assert "name: mine\nimage: [busybox</textarea>" in response.text


@pytest.mark.parametrize("kind", ["curl", "CLI"])
def test_a_copied_command_passes_the_spec_through_a_shell_unchanged(kind, tmp_path):
    spec = {"name": "$(id) `id`", "image": "busybox", "roles": {"worker": {}}, "files": {"a": "SPEC\n$HOME\n"}}
    placeholders = 'curl() { cat; }; slipway() { [ "$*" = "submit -" ] && cat; }\n'
    sent = subprocess.run(
        ["sh"], input=placeholders + exports(spec)[kind], text=True, capture_output=True, cwd=tmp_path
    )
    assert parse_spec(read_document(sent.stdout)) == parse_spec(spec)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text", ["\0", "[" * 2000, "[" * 1200 + "]" * 1200, '{"a": 1}', "[[1]]", '["\\ud800"]', "9" * 5000]
)
def test_no_text_in_any_field_is_a_server_error(client, ada, text):
    for path in FIELDS:
        if not path.startswith(("roles.ps", "roles.chief", "roles.evaluator")):
            assert client.post("/jobs/new/preview/", TYPED | {path: text}).status_code == 200, path
    assert client.post("/jobs/new/", dict.fromkeys(FIELDS, text)).status_code == 200
    assert client.post("/jobs/import/", {"text": text}).status_code == 200


def test_the_form_counts_against_the_rate_limit(client, ada, settings):
    wakeups.redis().flushdb()
    settings.SLIPWAY_API_RATE = 1
    assert client.post("/jobs/new/preview/", TYPED).status_code == 200
    response = client.post("/jobs/new/", TYPED)
    assert response.status_code == 429 and int(response["Retry-After"]) > 0
    assert not Job.objects.exists()
