from queue import SimpleQueue
from threading import Event

from jobs.coordination import wakeups
from jobs.reconciler.standby import Standby
from tests.e2e.waiting import wait_for


def test_a_wake_up_goes_through_celery_only_while_the_standby_is_busy(
    db, monkeypatch, django_capture_on_commit_callbacks
):
    taken, sent, may_end = SimpleQueue(), [], Event()

    def hang_and_fail(cluster_id):
        taken.put(cluster_id)
        may_end.wait(60)
        raise OSError

    monkeypatch.setattr("jobs.reconciler.dispatch.reconcile_due", hang_and_fail)
    monkeypatch.setattr(wakeups, "_send_task", lambda *message: sent.append(message))
    monkeypatch.setattr(wakeups, "_take_advance", take := Standby().take)
    with django_capture_on_commit_callbacks(execute=True):
        wakeups.advance(1)
        wakeups.advance(2)
        assert taken.empty()
    assert (taken.get(timeout=60), sent) == (1, [("advance", 2)])
    may_end.set()
    wait_for(lambda: take(3))
    assert taken.get(timeout=60) == 3
