import os
import re
import runpy

import environ
import pytest
from django.core.exceptions import ImproperlyConfigured

from tests.deploy import manual

DOCUMENTED = manual.table("operating", "Settings")
SINGLE_SIGN_ON = {f"SLIPWAY_OIDC_{name}": "https://id.example.org" for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET")}


class Recording(dict):
    def __init__(self, variables):
        super().__init__(variables)
        self.asked = set()

    def __getitem__(self, name):
        self.asked.add(name)
        return super().__getitem__(name)

    def get(self, name, default=None):
        self.asked.add(name)
        return super().get(name, default)


def load(monkeypatch, **variables):
    environment = Recording({"SLIPWAY_SECRET_KEY": "for-tests-only-" * 4, **SINGLE_SIGN_ON, **variables})
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", environment)
        patch.setattr(environ.Env, "ENVIRON", environment)
        runpy.run_path(str(manual.ROOT / "slipway/slowdown.py"))  # which the settings import only once
        settings = runpy.run_path(str(manual.ROOT / "portal/settings.py"))
    return {name: value for name, value in settings.items() if name.isupper()}, environment.asked


def test_the_manual_lists_every_setting_and_no_other(monkeypatch):
    _, asked = load(monkeypatch)
    assert asked - {"SLIPWAY_WEB_PROCESS"} == DOCUMENTED.keys()  # that one is set by Slipway itself


def test_the_manuals_defaults_are_the_real_ones(monkeypatch):
    defaults = {name: value for name, value in DOCUMENTED.items() if value}
    assert load(monkeypatch, **defaults)[0] == load(monkeypatch)[0]


def shown_in_the_manual():
    """Each NAME=value, and each value that the table gives as an example or as a choice."""
    for page in (manual.ROOT / "README.md", *sorted((manual.ROOT / "docs").glob("*.md"))):
        text = page.read_text()
        yield from re.findall(r"`([A-Z][A-Z0-9_]+)=([^`\s]+)`", text)
        # To the end of the line, since systemd and Docker take a comment there as part of the value.
        yield from re.findall(r"^([A-Z][A-Z0-9_]+)=((?!\$\().*)", text, re.MULTILINE)
    for name, meaning in re.findall(r"^\| `(\w+)` \|.*?\|(.*)", manual.section("operating", "Settings"), re.MULTILINE):
        for choices in re.findall(r"(?:[Ss]uch as|Or|[:;]) (`[^`]+`(?:(?:,| or) `[^`]+`)*)", meaning):
            yield from ((name, value) for value in re.findall(r"`(.+?)`", choices))


SHOWN = sorted({(name, value) for name, value in shown_in_the_manual() if name in DOCUMENTED})


def test_the_manual_is_searched_in_its_text_its_blocks_and_its_table():
    found = {
        ("SLIPWAY_PREEMPT_BEFORE_GROWING", "true"),
        ("SLIPWAY_S3_BUCKET", "slipway"),
        ("SLIPWAY_LOG_LEVEL", "ERROR"),
    }
    assert found <= set(SHOWN)


@pytest.mark.parametrize(("name", "value"), SHOWN)
def test_every_value_that_the_manual_shows_is_loaded_and_takes_effect(monkeypatch, name, value):
    needed = {"SLIPWAY_S3_BUCKET": "another"}
    assert " #" not in value
    is_changed = load(monkeypatch, **needed | {name: value})[0] != load(monkeypatch, **needed)[0]
    assert is_changed == (value != DOCUMENTED[name])


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("SLIPWAY_URL", "slipway.example.org", "must start with one of: http:// https://"),
        ("EMAIL_URL", "submission://user:s3cret@mail:587", r"must start with one of: .*smtp\+tls://"),
        ("EMAIL_URL", "smtp+tls://user:s3cret/1@mail:587", "is not a valid URL"),
        ("DATABASE_URL", "mysql://user:s3cret@db/slipway", "must start with one of: postgres://"),
        ("DATABASE_URL", "postgres://user:s3cret/1@db/slipway", "is not a valid URL"),
        ("REDIS_URL", "redis:6379", "must start with one of: redis:// rediss://"),
        ("REDIS_URL", "redis://:s3cret#1@redis/0", "is not a valid URL"),
        ("REDIS_URL", "rediss://:s3cret@redis/0?ssl_cert_reqs=require", "ssl_cert_reqs must be one of"),
        ("SLIPWAY_STOP_GRACE_SECONDS", "30s", "is '30s', and must be a whole number"),
        ("SLIPWAY_IDLE_AFTER_MINUTES", "2h", "is '2h', and must be a number"),
        ("SLIPWAY_SESSION_HOURS", "inf", "must be a number"),
    ],
)
def test_a_bad_value_is_named_without_its_password(monkeypatch, name, value, cause):
    with pytest.raises(ImproperlyConfigured, match=f"{name}.*{cause}") as raised:
        load(monkeypatch, **{name: value})
    assert "s3cret" not in str(raised.value)


def test_an_empty_number_or_url_counts_as_unset(monkeypatch):
    names = [name for name, default in DOCUMENTED.items() if default.isdecimal()]
    empty = dict.fromkeys([*names, "SLIPWAY_URL", "DATABASE_URL", "REDIS_URL", "EMAIL_URL"], "")
    assert load(monkeypatch, **empty)[0] == load(monkeypatch)[0]


def test_a_mail_password_is_percent_decoded_and_port_465_gets_tls_from_the_start(monkeypatch):
    loaded, _ = load(monkeypatch, EMAIL_URL="smtp+ssl://a%40example.org:p%2F%23+1@mail:465")
    mail = [loaded[f"EMAIL_{name}"] for name in ("HOST_USER", "HOST_PASSWORD", "PORT", "USE_SSL")]
    assert mail == ["a@example.org", "p/#+1", 465, True]
