import re

import pytest
from playwright.sync_api import expect

from jobs.models import Job
from jobs.submission.submitting import spec_of
from slipway.spec import File, parse_spec, read_document, to_yaml
from tests.browser.chromium import serious_findings, sign_in
from tests.jobs.web.test_spec_form import EVERYTHING

JOB_PAGE = re.compile(r"/jobs/[a-z0-9]{9}/$")


def submit_button(page):
    return page.get_by_role("button", name="Submit", exact=True)


def test_a_newcomer_signs_in_and_submits_the_example_once_with_a_double_click(visit, ada):
    sign_in(page := visit(None), "ada", "password")
    page.get_by_role("link", name="Digits on two workers").click()
    expect(page.locator("#preview")).to_contain_text("It would start at once")
    expect(page.get_by_label("Workers", exact=True)).to_be_in_viewport()
    expect(submit_button(page)).to_be_in_viewport()
    submit_button(page).dblclick()
    expect(page).to_have_url(JOB_PAGE)
    assert spec_of(Job.objects.get())["files"].keys() == {"train.py", "classifier.py"}


def test_the_preview_follows_what_is_typed(page):
    page.goto("/jobs/new/")
    expect(page.locator("#preview")).to_contain_text("$2.00 an hour")
    page.get_by_label("Workers", exact=True).fill("3")
    expect(page.locator("#preview")).to_contain_text("$6.00 an hour")
    expect(page.get_by_label("Workers", exact=True)).to_be_focused()


def test_a_refusal_sits_at_its_field_and_loses_neither_text_nor_files(page, tmp_path):
    for path, content in {"lib/data.bin": b"\0\xff", "run": b"#!/bin/sh\n", "empty": b"", ".git/HEAD": b"x"}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_bytes(content)
    page.goto("/jobs/new/")
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("Image", exact=True).fill("busybox")
    page.get_by_label("Add a folder").set_input_files(tmp_path)
    expect(page.get_by_text("Left out: .git.")).to_be_visible()
    page.get_by_text("Scheduling and placement").click()
    page.get_by_label("Time limit", exact=True).fill("12")
    submit_button(page).click()

    expect(page.get_by_label("Time limit", exact=True)).to_have_accessible_description(re.compile("12 has no unit"))
    expect(page.get_by_role("alert")).to_be_focused()
    assert serious_findings(page) == []
    page.get_by_label("Time limit", exact=True).fill("12h")
    submit_button(page).click()
    expect(page).to_have_url(JOB_PAGE)
    files = {"lib/data.bin": File(b"\0\xff"), "run": File(b"#!/bin/sh\n", True), "empty": File(b"")}
    assert parse_spec(spec_of(Job.objects.get(name="Mine"))).files == files


def test_too_much_code_is_refused_at_once_with_its_largest_file(page, tmp_path):
    with (tmp_path / "big.npy").open("wb") as sparse:
        sparse.truncate(1025 * 2**20)
    page.goto("/jobs/new/")
    page.get_by_label("Add files").set_input_files(tmp_path / "big.npy")
    expect(page.locator("file-list")).to_contain_text("The largest: big.npy (1025.0 MiB)")


def test_the_most_inline_code_is_submitted(page):
    page.goto("/jobs/new/?example=digits")
    page.get_by_role("button", name="Remove all").click()
    content = b"\xff" * 4 * 2**20  # all slashes in base64, which a URL's encoding would make three times as long
    page.get_by_label("Add files").set_input_files({"name": "big.npy", "mimeType": "", "buffer": content})
    expect(page.locator("file-list")).to_contain_text("big.npy")
    submit_button(page).click()
    expect(page).to_have_url(JOB_PAGE)


def test_every_key_survives_from_pasted_yaml_to_copied_yaml(visit, ada):
    page = visit(ada, permissions=["clipboard-read", "clipboard-write"])
    page.goto("/jobs/import/")
    page.get_by_label("Paste it").fill(to_yaml(EVERYTHING))
    page.get_by_role("button", name="Fill in the form").click()
    page.get_by_role("button", name="YAML").click()
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert parse_spec(read_document(page.evaluate("navigator.clipboard.readText()"))) == parse_spec(EVERYTHING)


def test_a_copy_that_the_browser_refuses_is_not_called_done(page):
    page.goto("/jobs/new/?example=digits")
    page.evaluate("navigator.clipboard.writeText = () => Promise.reject(); document.execCommand = () => false; 0")
    page.get_by_role("button", name="CLI").click()
    expect(page.locator("#toast")).to_contain_text("copy it yourself")
    assert page.evaluate("String(getSelection())").startswith("slipway submit")


def test_the_answer_to_saving_a_template_comes_into_sight(visit, ada):
    page = visit(ada, viewport={"width": 1280, "height": 500})
    page.goto("/jobs/new/?example=digits")
    page.get_by_text("Scheduling and placement").click()
    page.get_by_role("button", name="Save as a team template").press("Enter")
    expect(page.get_by_text("as a template of")).to_be_in_viewport(ratio=0.9)


@pytest.mark.parametrize("lost", ["network", "session"])
def test_a_submission_that_does_not_get_through_keeps_the_form(page, lost):
    page.goto("/jobs/new/?example=digits")
    page.get_by_label("Name", exact=True).fill("Mine")
    if lost == "network":
        page.context.set_offline(True)
    else:
        page.context.clear_cookies(name=re.compile("session"))
    submit_button(page).click()
    expect(page.locator("#toast")).to_contain_text("does not answer" if lost == "network" else "signed out")
    expect(submit_button(page)).to_be_enabled()
    expect(page.get_by_label("Name", exact=True)).to_have_value("Mine")
    page.close()
    page.console_errors.clear()


@pytest.mark.parametrize("settling_ms", [0, 1000])  # htmx hears nothing of the new form until it has settled
def test_each_error_goes_when_it_is_mended_and_no_sooner(page, settling_ms):
    page.goto("/jobs/new/")
    page.evaluate("delay => htmx.config.defaultSettleDelay = delay", settling_ms)
    page.get_by_label("Image", exact=True).fill("Busy box")
    page.locator("#roles-worker-gpus").fill("two")
    submit_button(page).click()
    expect(page.locator(".field-error")).to_have_count(3)
    page.locator("#roles-worker-gpus").fill("2")
    expect(page.locator(".field-error")).to_have_count(2)
    page.get_by_label("Image", exact=True).fill("busybox")
    expect(page.get_by_role("alert").get_by_role("listitem")).to_have_text([re.compile("Name: Required")])
    page.get_by_label("Name", exact=True).fill("Mine")
    expect(page.locator(".field-error, .is-invalid, [aria-invalid], #problems")).to_have_count(0)


def test_an_error_follows_a_value_that_is_still_wrong(page):
    page.goto("/jobs/new/")
    page.locator("#roles-worker-gpus").fill("two")
    submit_button(page).click()
    expect(page.locator("#roles-worker-gpus-notes .field-error")).to_contain_text("two")
    page.locator("#roles-worker-gpus").fill("three")
    expect(page.locator("#roles-worker-gpus-notes .field-error")).to_contain_text("three")
    expect(page.locator("#problems")).to_contain_text("three")
    page.locator("#roles-worker-gpus").fill("3")
    expect(page.locator("#roles-worker-gpus-notes .field-error")).to_have_count(0)


def test_an_error_stays_while_the_preview_stops_at_another_field(page):
    page.goto("/jobs/new/")
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("Image", exact=True).fill("busybox")
    page.locator("#roles-worker-gpus").fill("64")
    submit_button(page).click()
    expect(page.locator("#problems li")).to_have_count(1)
    page.get_by_label("Image", exact=True).fill("Busy box")
    expect(page.locator("#preview")).to_contain_text("Busy box")
    expect(page.locator("#problems li")).to_have_count(1)


def test_a_folders_credentials_are_left_out_and_named(page, tmp_path):
    for name in (".env", ".env.local", ".env.example", "env.py"):
        (tmp_path / name).write_text("A=1")
    page.goto("/jobs/new/")
    page.get_by_label("Add a folder").set_input_files(tmp_path)
    expect(page.locator("file-list [role=status]")).to_contain_text("your team could read them: .env, .env.local.")
    assert sorted(page.locator("file-list li span").all_inner_texts()) == [".env.example", "env.py"]


def test_after_a_429_the_preview_and_a_search_ask_again_and_the_form_keeps_its_text(page):
    def refuse_once(address):
        answer = {"status": 429, "headers": {"Retry-After": "0"}, "body": "<h1>Too many requests</h1>"}
        page.route(address, lambda route: route.fulfill(**answer), times=1)

    page.goto("/jobs/new/?example=digits")
    page.get_by_label("Name", exact=True).fill("Mine")
    page.get_by_label("Workers", exact=True).fill("4")
    expect(page.locator("#preview")).to_contain_text("$8.00 an hour")
    refuse_once("**/jobs/new/preview/")
    page.get_by_label("Workers", exact=True).fill("3")
    expect(page.locator("#preview")).to_contain_text("$6.00 an hour")
    refuse_once("**/jobs/new/")
    submit_button(page).click()
    expect(page.locator("#toast")).to_contain_text("Too many requests")
    submit_button(page).click()
    expect(page).to_have_url(JOB_PAGE)
    assert Job.objects.get().name == "Mine"
    refuse_once(re.compile(r"\?q=loss(?!.*live=)"))
    page.get_by_label("Search the log").fill("loss")
    expect(page.locator("#log-found")).to_contain_text("No lines with “loss”")
    page.console_errors[:] = [error for error in page.console_errors if "429" not in error]
