import os
import runpy

import environ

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
        runpy.run_path(str(manual.ROOT / "jobs/slowdown.py"))  # which the settings import only once
        settings = runpy.run_path(str(manual.ROOT / "portal/settings.py"))
    return {name: value for name, value in settings.items() if name.isupper()}, environment.asked


def test_the_manual_lists_every_setting_and_no_other(monkeypatch):
    _, asked = load(monkeypatch)
    assert asked - {"SLIPWAY_WEB_PROCESS"} == DOCUMENTED.keys()  # that one is set by Slipway itself


def test_the_manuals_defaults_are_the_real_ones(monkeypatch):
    defaults = {name: value for name, value in DOCUMENTED.items() if value}
    assert load(monkeypatch, **defaults)[0] == load(monkeypatch)[0]
