"""A loopback server stands in for the API server; e2e/test_long_runs.py uses real kubelets."""

from dataclasses import replace
from queue import SimpleQueue

import pytest

from jobs.kube.pods import AT_BARRIER, ReplicaPod, Status
from jobs.kube.watch import Changed
from jobs.watcher.barrier_events import Arrived, BarrierEvents
from slipway.states import ReplicaState
from tests.jobs.kube.stand_in import scripted_api

POD = ReplicaPod("u0", "j-1-worker-0-x", "j", 1, "worker", 0, "gpu-1", True, Status(ReplicaState.PENDING))
POD = replace(POD, namespace="slipway-vision", has_barrier=True)


def failed(uid, message):
    return {"type": "ADDED", "object": {"involvedObject": {"name": POD.name, "uid": uid}, "message": message}}


def showing(reason, state=ReplicaState.PENDING):
    return Changed(replace(POD, status=Status(state, reason)), deleted=False)


@pytest.fixture
def arrived(tmp_path):
    """After POD was seen, and then the event that says that it is at its barrier."""
    others = [failed("u1", 'Error: secret "j-1" not found'), failed("u2", 'configmap "j-2-start-barrier" not found')]
    own, told = failed("u0", 'Error: configmap "j-1-start-barrier" not found'), SimpleQueue()
    with scripted_api(tmp_path, [*others, own]) as (api, _):
        events = BarrierEvents(api, told.put)
        assert events.see(showing("")) == showing("")
        assert list(events.arrive(told.get(timeout=60))) == [showing(AT_BARRIER)]
        yield events


def test_a_status_that_is_older_than_the_event_does_not_undo_it(arrived):
    assert arrived.see(showing("ContainerCreating")) == showing(AT_BARRIER)


@pytest.mark.parametrize("later", [showing("ErrImagePull"), showing("", ReplicaState.RUNNING), Changed(POD, True)])
def test_an_event_does_not_undo_a_later_status(arrived, later):
    assert arrived.see(later) == later
    assert list(arrived.arrive(Arrived(POD.uid))) == []
