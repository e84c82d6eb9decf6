from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import tasks
from jobs.models import Installation
from jobs.reconciler import dispatch


@pytest.fixture
def ticks(db, monkeypatch):
    asked = []
    monkeypatch.setattr(dispatch, "wake_clusters", lambda: asked.append(True))  # a stand-in for the message
    return asked


@pytest.mark.parametrize("ahead", [None, timedelta(hours=1)], ids=["first ever", "after a clock that was ahead"])
def test_two_beats_make_the_work_of_one(ticks, monkeypatch, ahead):
    start = timezone.now()
    if ahead:
        Installation.objects.update_or_create(pk=1, defaults={"ticked_at": start + ahead})
    for seconds in (0, 1, 2, 3, 4, 5):
        monkeypatch.setattr(timezone, "now", lambda seconds=seconds: start + timedelta(seconds=seconds))
        tasks.tick()
    assert len(ticks) == 3
    assert Installation.get().ticked_at == start + timedelta(seconds=4)
