import os

import pytest

from tests.e2e.sandbox import Sandbox


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    """A sandbox of this run's own or, to save its start, the running one whose home is SLIPWAY_TEST_HOME."""
    home = os.environ.get("SLIPWAY_TEST_HOME")
    with Sandbox(home) if home else Sandbox.started(tmp_path_factory.mktemp("sandbox")) as running:
        yield running


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The sandbox lives from its first test to the end of the run, so its tests go last."""
    items.sort(key=lambda item: "sandbox" in getattr(item, "fixturenames", ()))
