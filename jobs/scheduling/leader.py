"""The scheduler's own thread in each worker. One of them leads: it runs the passes, and answers previews between them.

The leader holds a lock of its database session, so the lock is free as soon as its process dies. PostgreSQL ends the
session of a leader that has fallen silent, which also rolls back the pass that it was in.
"""

import logging
import math
import time
from threading import Event

from django.db import InterfaceError, InternalError, OperationalError, connection

from jobs.coordination import inbox, locks
from jobs.scheduling import forecast
from jobs.scheduling.cache import Cache
from jobs.scheduling.pacing import Pacer
from jobs.scheduling.passes import run_pass
from slipway.slowdown import stretched

log = logging.getLogger(__name__)

_PASS_INTERVAL_SECONDS = stretched(2)
_QUIET_EXPLAIN_SECONDS = stretched(20)  # how often a long queue's reasons are worked out while nothing changes
_STANDBY_INTERVAL_SECONDS = stretched(0.5)
_SHORTEST_SILENCE_SECONDS, _LONGEST_SILENCE_SECONDS = stretched(6), stretched(60)


class Scheduler:
    def __init__(self, silence_seconds: int = _SHORTEST_SILENCE_SECONDS) -> None:
        self._shortest_silence = self._silence = silence_seconds

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                locks.end_session_if_silent(self._silence)
                with locks.try_lock("scheduler") as leads:
                    if leads:
                        self._lead(stop)
            except (OperationalError, InterfaceError, InternalError) as error:
                log.warning("The scheduler has lost its database session: %s", error)
                connection.close()
            except Exception:
                log.exception("The scheduler failed, and starts over.")
                connection.close()
            stop.wait(_STANDBY_INTERVAL_SECONDS)
        connection.close()

    def _lead(self, stop: Event) -> None:
        log.info("This worker now leads the scheduling.")
        leader = _Leader()
        while not stop.is_set():
            began, allowed = time.monotonic(), self._silence
            try:
                leader.step()
            finally:
                # Planning is silence too, so a slow pass earns more time, even if it was cut off.
                wanted = min(math.ceil(4 * (time.monotonic() - began)), _LONGEST_SILENCE_SECONDS)
                self._silence = max(wanted, allowed - 1, self._shortest_silence)
            if self._silence != allowed:
                locks.end_session_if_silent(self._silence)


class _Leader:
    """Times are those of `time.monotonic`."""

    def __init__(self) -> None:
        self._cache, self._passes, self._previews = Cache(), Pacer(), Pacer()
        self._answers: dict[str, forecast.Answer] = {}  # since the last pass; most keystrokes ask the same again
        self._is_woken = False
        self._timer_at = self._explain_at = -math.inf
        self._explained_revision = 0

    def step(self) -> None:
        """Runs a pass if one is due, and otherwise waits a little for a message."""
        now = time.monotonic()
        may_pass, may_preview = now >= self._passes.resume_at, now >= self._previews.resume_at
        if may_pass and (self._is_woken or now >= self._timer_at):
            return self._run_pass(now)
        until = min(at for at in (self._timer_at, self._passes.resume_at, self._previews.resume_at) if at > now)
        message = inbox.receive(until - now, wakeups_too=may_pass, questions_too=may_preview)
        if isinstance(message, inbox.Question):
            self._answer(message)
        else:
            self._is_woken = message

    def _run_pass(self, now: float) -> None:
        cpu, is_timed = time.thread_time(), now >= self._timer_at
        if is_timed:
            inbox.listen(5 * _PASS_INTERVAL_SECONDS)
        explain = is_timed and (self._cache.revision != self._explained_revision or now >= self._explain_at)
        is_explained = run_pass(self._cache, explain_long_queue=explain)
        now = time.monotonic()
        if is_explained:
            self._explained_revision, self._explain_at = self._cache.revision, now + _QUIET_EXPLAIN_SECONDS
        if is_timed and (is_explained or not explain):
            self._timer_at = now + _PASS_INTERVAL_SECONDS
        self._is_woken = False
        self._answers.clear()
        self._passes.spend(time.thread_time() - cpu, now)

    def _answer(self, question: inbox.Question) -> None:
        if question.text not in self._answers:
            cpu = time.thread_time()
            self._answers[question.text] = forecast.predict(self._cache, question.text)
            self._previews.spend(time.thread_time() - cpu, time.monotonic())
        inbox.answer(question, self._answers[question.text])
