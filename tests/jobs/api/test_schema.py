import schemathesis
from django.core.management import call_command
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from jobs.submission import sweeps
from portal.accounts import tokens
from slipway.states import Cause
from tests.browser.chromium import chromium
from tests.jobs.api.rows import finish, say, spec, start
from tests.server import start_a_subprocess


def test_the_schema_is_valid_and_draws_no_warning(tmp_path):
    call_command("spectacular", validate=True, fail_on_warn=True, file=tmp_path / "schema.yaml")


def test_generated_requests_meet_no_500_and_answers_match_the_schema(http, portal, user):
    sweep = sweeps.submit({"job": spec(), "grid": {"A": [1]}, "metric": "loss", "early_stop": {"min_step": 9}}, user)
    say(job := start(sweep.jobs.get()), "loss=1\nloss=nan\n")
    finish(job, Cause.REPLICA_FAILED, "worker-0")  # so that its streams end
    schema = schemathesis.openapi.from_dict(http.get(f"{portal}/api/schema/?format=json").json())
    checks, statuses = [not_a_server_error, content_type_conformance, response_schema_conformance], set()

    for operation in (result.ok() for result in schema.get_all_operations()):
        known = {"id": sweep.pk if "sweeps" in operation.path else job.pk, "slug": "vision"}
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

        @settings(
            max_examples=10,
            derandomize=True,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=cases, known=st.sampled_from([known, known, {}]))
        def probe(case, known):
            case.path_parameters |= {name: value for name, value in known.items() if name in case.path_parameters}
            response = case.call(base_url=portal, headers={"Authorization": http.headers["Authorization"]})
            case.validate_response(response, checks=checks)
            statuses.add(response.status_code)

        probe()
    assert statuses >= {200, 201, 400, 404}


def test_the_docs_page_works_under_the_content_security_policy(portal, user, tmp_path):
    start_a_subprocess(portal)
    token, console_errors = tokens.issue(user, "docs"), []
    with chromium() as browser:
        page = browser.new_page()
        page.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
        policy = page.goto(f"{portal}/api/docs/").headers["content-security-policy"]
        page.get_by_role("button", name="Authorize").click()
        page.locator(".auth-container", has_text="Bearer").get_by_role("textbox").fill(token)
        page.locator(".auth-container", has_text="Bearer").get_by_text("Authorize", exact=True).click()
        page.get_by_role("button", name="Close").last.click()
        page.get_by_text("Submit a job", exact=True).click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"queued"')
        page.screenshot(path=tmp_path / "docs.png", full_page=True)
    assert "unsafe" not in policy
    assert console_errors == []
