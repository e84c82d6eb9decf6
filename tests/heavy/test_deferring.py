"""Which requests their views find heavy."""

import gzip
import logging

import pytest
from django.test import Client

from jobs.coordination import heavy
from jobs.models import CodeChunk, Job, LogChunk, MetricPoint
from jobs.submission import sweeps
from jobs.web.spec_form import SpecForm
from slipway.chunks import PART_BYTES
from tests.jobs.api.conftest import Api
from tests.jobs.api.rows import replica_of, running, spec, start


@pytest.fixture
def is_deferred(user, caplog):
    api, browser = Api(user), Client()
    browser.force_login(user)

    def ask(path, *body):
        previous = heavy.current.set(deferral := heavy.Deferral(is_reading=not body))
        try:
            client = browser if path.startswith("/") else api
            response = client.post(path, *body) if body else client.get(path)
        finally:
            heavy.current.reset(previous)
        assert response.status_code < 300, path
        assert not [record for record in caplog.records if record.levelno >= logging.ERROR]
        return deferral.is_wanted

    return ask


def test_logs_and_curves_are_heavy_only_when_they_are_large(user, is_deferred):
    sweep = sweeps.submit({"job": spec(), "grid": {"A": [1]}, "metric": "loss", "rank_by": "best"}, user)
    job = start(sweep.jobs.get())
    of_curves = [f"jobs/{job.pk}/metrics/", f"jobs/compare/?job={job.pk}", f"/jobs/compare/?job={job.pk}"]
    of_curves += [f"sweeps/{sweep.pk}/", f"/sweeps/{sweep.pk}/"]
    of_log = [f"jobs/{job.pk}/logs/search/?text=a", f"/jobs/{job.pk}/?q=a", f"/jobs/{job.pk}/", f"/jobs/{job.pk}/log/"]
    assert list(filter(is_deferred, of_curves + of_log)) == []
    replica = replica_of(job)
    LogChunk.objects.create(replica=replica, offset=0, text="a line\n" * 200_000)
    assert list(filter(is_deferred, of_curves + of_log)) == of_log
    MetricPoint.objects.bulk_create(MetricPoint(replica=replica, name="loss", step=n, value=1) for n in range(20_001))
    assert list(filter(is_deferred, of_curves)) == of_curves
    assert not is_deferred(f"sweeps/{sweep.pk}/cancel/", {})  # it reads them after it has written


def test_code_and_diffs_are_heavy_only_when_they_are_large(user, is_deferred):
    contents = [{"a": "1\n"}, {"a": "a line\n" * 20_000}, {str(number): "" for number in range(2000)}]
    small, long, many = (running(user, files=files).pk for files in contents)
    paths = ["jobs/{}/", "jobs/{}/code/", "/jobs/{}/code/", "/jobs/new/?from={}"]
    diffs = [f"jobs/{{}}/diff/?base={small}", f"/jobs/{{}}/code/?base={small}"]
    for job, expected in ((small, []), (long, diffs), (many, paths + diffs)):
        assert [path for path in paths + diffs if is_deferred(path.format(job))] == expected


def test_long_reports_and_the_schema_are_heavy(is_deferred):
    reports = ["usage/", "teams/vision/usage/", "goodput/", "efficiency/", "/usage/", "/usage/efficiency/"]
    assert list(filter(is_deferred, reports)) == []
    assert all(is_deferred(f"{path}?first=2026-01-01&last=2026-06-30") for path in reports)
    assert is_deferred("/api/schema/")


def test_large_sweeps_uploads_and_pages_of_lists_are_deferred_before_anything_is_stored(user, is_deferred):
    sweep = {"job": spec(), "grid": {"A": list(range(101))}}
    assert is_deferred("sweeps/", sweep)
    assert is_deferred("teams/vision/code/chunks/", gzip.compress(bytes(PART_BYTES)) * 2, "application/octet-stream")
    assert not (Job.objects.exists() or CodeChunk.objects.exists())
    assert not any(is_deferred(*request) for request in [("jobs/", spec()), ("jobs/?limit=500",)])
    sweeps.submit(sweep, user)
    assert (is_deferred("jobs/"), is_deferred("jobs/?limit=500")) == (False, True)


def test_a_large_sweep_is_deferred_before_its_specs_are_made(is_deferred, monkeypatch):
    made = []
    monkeypatch.setattr("slipway.spec.sweep.variant", lambda *arguments: made.append(arguments))
    sweep = {"job": spec(), "grid": {"A": list(range(33))}}
    assert is_deferred("sweeps/", sweep)
    assert is_deferred("sweeps/", sweep | {"job": spec(unknown=1)})
    form = SpecForm.of(sweep).texts
    assert is_deferred("/jobs/new/preview/", form) and is_deferred("/jobs/new/export/", form)
    assert made == []


def test_cancelling_many_jobs_is_deferred_before_any_is_cancelled(user, is_deferred):
    sweep = sweeps.submit({"job": spec(), "grid": {"A": list(range(33))}}, user)
    assert is_deferred(f"sweeps/{sweep.pk}/cancel/", {})
    assert is_deferred("/jobs/cancel/", {"job": [job.pk for job in sweep.jobs.all()]})
    assert Job.objects.unfinished().count() == 33
