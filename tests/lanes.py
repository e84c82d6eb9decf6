"""How the tests share one sandbox when they run side by side, in four lanes of a worker each.

- `host` starts the sandbox. Its tests have the GPUs of `onprem` to themselves.
- `cloud` has the tests marked `in_the_cloud`, which have that cluster's GPUs and nodes to themselves.
- `guest` has those marked `alongside`, which touch only their own jobs and take no GPU.
- `site` has those marked `own_portal`, which use only the cluster `onprem`, from an installation of their own.

Tests marked `alone` need the whole sandbox, and the host runs them when the others have left. They mostly wait, so the
others keep work for that time: `guest` the tests that start their own sandbox, and `cloud` those that need only a
browser. `site` has the rest, and fills every gap with them.
"""

import os
from contextlib import ExitStack
from enum import IntEnum

import pytest

from portal.sandbox.files import locked
from tests.e2e.jobs import Submitter
from tests.e2e.sandbox import Sandbox, require_nodes
from tests.e2e.waiting import wait_for

# Limits that are small enough for a test to reach, and two of each process.
SETTINGS = {"SLIPWAY_LOG_LIMIT_MIB": "4", "SLIPWAY_EVALUATOR_GRACE_SECONDS": "15", "SLIPWAY_SANDBOX_COPIES": "2"}
SETTINGS |= {"GOGC": "400", "GOMAXPROCS": "1"}  # Kubernetes then takes less CPU, and more memory
_VISITORS = {"alongside": "guest", "in_the_cloud": "cloud", "own_portal": "site"}
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0))
_LOW_PRIORITY = os.nice(0) + 7
Turn = IntEnum("Turn", "SHARING LATE LAST")
_TURN = pytest.StashKey[Turn]()
_SIDE_BY_SIDE = pytest.StashKey[bool]()
_IS_VISITOR = pytest.StashKey[bool]()
_SHARE = pytest.StashKey[ExitStack]()  # a lane's lock, until its last test that shares the sandbox


@pytest.fixture(scope="session")
def sandbox(request):
    """This run's own or, to save its start, the running one whose home is SLIPWAY_TEST_HOME."""
    folder, given = _shared_folder(request.config), os.environ.get("SLIPWAY_TEST_HOME")
    home, tried = folder / "a home with spaces", folder / "tried"
    with ExitStack() as stack:
        if given:
            yield stack.enter_context(Sandbox(given))
        elif request.config.stash.get(_IS_VISITOR, False):
            require_nodes()
            wait_for(tried.exists, 3600)
            yield stack.enter_context(Sandbox(home))
        else:
            try:
                running = stack.enter_context(Sandbox.started(home, **SETTINGS))
            finally:
                tried.touch()
            yield running
            _await(folder, *_VISITORS.values())


@pytest.fixture
def submit(sandbox, request):
    # Another team's quota keeps the cloud's tests out of the host's way.
    user = "speech-user" if _has(request.node, "in_the_cloud") else "vision-user"
    submitter = Submitter(sandbox, request.node.name[:100], user, without_gpus=_has(request.node, "alongside"))
    yield submitter
    submitter.close()


@pytest.fixture(autouse=True)
def _hosts_turn_at_onprem(request):
    """A fixture, so that it lets go before the sandbox's teardown waits for the visitors."""
    is_host = request.config.stash[_SIDE_BY_SIDE] and not request.config.stash[_IS_VISITOR]
    with locked(_shared_folder(request.config) / "gpus") if is_host else ExitStack():
        yield


@pytest.fixture
def turn_at_onprem(request):
    """For a visitor that needs one of the host's GPUs: it waits for a gap between two of the host's tests."""
    is_visitor = request.config.stash.get(_IS_VISITOR, False)
    with locked(_shared_folder(request.config) / "gpus") if is_visitor else ExitStack():
        yield


@pytest.hookimpl(trylast=True)  # after others have sorted and deselected
def pytest_collection_modifyitems(config, items):
    for item in items:
        item.stash[_TURN] = _turn_for(item)
    items.sort(key=lambda item: item.stash[_TURN])
    # Visitors wait for the host to start the sandbox, so it needs a test that does not wait for them.
    hosted = any(item.stash[_TURN] == Turn.SHARING and _lane_for(item) == "host" for item in items)
    side_by_side = config.stash[_SIDE_BY_SIDE] = hosted and len(_VISITORS) < _WORKERS
    for item in items:
        if side_by_side or _needs_nodes(item):
            item.add_marker(pytest.mark.xdist_group(_lane_for(item) if side_by_side else "host"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item, nextitem):
    folder, stash = _shared_folder(item.config), item.config.stash
    if not stash[_SIDE_BY_SIDE]:
        return (yield)
    lane, is_late = _lane_for(item), item.stash[_TURN] > Turn.SHARING
    if not _needs_nodes(item):  # the host's lane is the longest, so these fill its gaps and do not slow it
        os.setpriority(os.PRIO_PROCESS, 0, _LOW_PRIORITY)
    stash[_IS_VISITOR] = lane != "host"
    with ExitStack() as stack:
        if not is_late:
            if _SHARE not in stash:
                stash[_SHARE] = ExitStack()
                stash[_SHARE].enter_context(locked(folder / lane))
            if not nextitem or nextitem.stash[_TURN] > Turn.SHARING:
                stack.push(stash[_SHARE])
        elif lane != "site":
            _await(folder, "host", *_VISITORS.values())
        return (yield)


def pytest_sessionfinish(session):
    if _SHARE in session.config.stash:  # after `--exitfirst`, the others would wait for this lane for ever
        session.config.stash[_SHARE].close()


def _await(folder, *lanes):
    for lane in lanes:
        with locked(folder / lane):
            pass


def _turn_for(item):
    if _has(item, "busy"):
        return Turn.LAST
    return Turn.SHARING if "sandbox" in item.fixturenames and not _has(item, "alone") else Turn.LATE


def _needs_nodes(item):
    return "sandbox" in item.fixturenames or _has(item, "own_sandbox")


def _has(item, mark):
    return item.get_closest_marker(mark) is not None


def _lane_for(item):
    if _has(item, "own_sandbox"):
        return "guest"
    if _needs_nodes(item):
        return next((lane for mark, lane in _VISITORS.items() if _has(item, mark)), "host")
    return "cloud" if "browser" in item.fixturenames else "site"


def _shared_folder(config):
    own = config._tmp_path_factory.getbasetemp()
    return own.parent if _WORKERS else own
