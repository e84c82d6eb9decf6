"""How the tests share one sandbox when they run side by side.

Most tests that use it count its GPUs and nodes, so they run in turn, in the worker that hosts it. Those marked
`alongside` touch only their own jobs and take no GPU, and run meanwhile in a guest worker. Those marked `alone` break
what others need, and run when the guest has left. All other tests go to whichever worker is free.
"""

import os
from contextlib import ExitStack

import pytest

from portal.sandbox.files import locked
from tests.e2e.jobs import Submitter
from tests.e2e.sandbox import Sandbox, require_nodes
from tests.e2e.waiting import wait_for

# Limits that are small enough for a test to reach, and two of each process.
SETTINGS = {"SLIPWAY_LOG_LIMIT_MIB": "4", "SLIPWAY_EVALUATOR_GRACE_SECONDS": "15", "SLIPWAY_SANDBOX_COPIES": "2"}
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0))
_SIDE_BY_SIDE = pytest.StashKey[bool]()
_visit = []  # the guest's lock, from its first test to its last


@pytest.fixture(scope="session")
def sandbox(request):
    """This run's own or, to save its start, the running one whose home is SLIPWAY_TEST_HOME."""
    folder, given = _shared_folder(request.config), os.environ.get("SLIPWAY_TEST_HOME")
    home, tried = folder / "a home with spaces", folder / "tried"
    with ExitStack() as stack:
        if given:
            yield stack.enter_context(Sandbox(given))
        elif _visit:
            require_nodes()
            wait_for(tried.exists, 3600)
            yield stack.enter_context(Sandbox(home))
        else:
            try:
                running = stack.enter_context(Sandbox.started(home, **SETTINGS))
            finally:
                tried.touch()
            yield running


@pytest.fixture
def submit(sandbox, request):
    submitter = Submitter(sandbox, request.node.name[:100], without_gpus=_has(request.node, "alongside"))
    yield submitter
    submitter.close()


@pytest.fixture
def turn_at_the_gpus(request):
    """For a test that runs alongside and yet needs one: it waits for a gap between two of the host's tests."""
    with locked(_shared_folder(request.config) / "gpus") if _visit else ExitStack():
        yield


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "sandbox" in item.fixturenames or _has(item, "own_sandbox"):
            item.add_marker(pytest.mark.xdist_group("guest" if _has(item, "alongside") else "host"))
    yield
    items.sort(key=lambda item: (not _has(item, "own_sandbox"), _has(item, "alone")))
    hosted = any(_lane(item) == "host" and "sandbox" in item.fixturenames for item in items)
    config.stash[_SIDE_BY_SIDE] = _WORKERS > 1 and hosted  # or else whoever needs the sandbox starts it


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    folder, lane = _shared_folder(item.config), _lane(item) if item.config.stash[_SIDE_BY_SIDE] else ""
    with ExitStack() as stack:
        if lane == "guest":
            if not _visit:
                _visit.append(ExitStack())
                _visit[0].enter_context(locked(folder / "visit"))
            if _lane(nextitem) != "guest":
                stack.push(_visit[0])
                stack.callback(_visit.clear)
        elif lane == "host":
            if _has(item, "alone") or _lane(nextitem) != "host":  # the sandbox may stop after the host's last test
                with locked(folder / "visit"):
                    pass
            stack.enter_context(locked(folder / "gpus"))
        return (yield)


def _has(item, mark):
    return item.get_closest_marker(mark) is not None


def _lane(item):
    return next((mark.args[0] for mark in item.iter_markers("xdist_group")), "") if item else ""


def _shared_folder(config):
    own = config._tmp_path_factory.getbasetemp()
    return own.parent if _WORKERS else own
