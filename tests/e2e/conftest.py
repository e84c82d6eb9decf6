import os

import pytest

from tests.e2e.jobs import Submitter
from tests.e2e.sandbox import Sandbox

# Small enough for a test to reach.
LIMITS = {"SLIPWAY_LOG_LIMIT_MIB": "4", "SLIPWAY_EVALUATOR_GRACE_SECONDS": "15"}


def start_or_attach(tmp_path_factory, **variables):
    """A sandbox of this run's own or, to save its start, the running one whose home is SLIPWAY_TEST_HOME."""
    home = os.environ.get("SLIPWAY_TEST_HOME")
    return Sandbox(home) if home else Sandbox.started(tmp_path_factory.mktemp("sandbox"), **LIMITS, **variables)


@pytest.fixture(scope="package")
def sandbox(tmp_path_factory):
    with start_or_attach(tmp_path_factory) as running:
        yield running


@pytest.fixture
def submit(sandbox, request):
    submitter = Submitter(sandbox, request.node.name[:100])
    yield submitter
    submitter.close()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """A package's sandbox lives from its first test to its last, so those tests stay together."""
    items.sort(key=lambda item: "sandbox" in getattr(item, "fixturenames", ()))
