"""The scheduler's inbox in Redis: wake-ups, and questions whose sender waits for the answer.

They are lists, not channels, so that a wake-up waits for the leader and stays within this installation's database.
"""

import json
import time
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import uuid4

from redis.exceptions import LockError

from jobs.coordination import wakeups
from slipway.slowdown import stretched

_ANSWER_TIMEOUT_SECONDS = stretched(3)
QUESTIONS = "slipway:scheduler:questions"
_LISTENING = "slipway:scheduler:listening"
_MOST_QUESTIONS = 50
_BLOCK_SECONDS = 0.5  # well within the client's time-out


class Question(NamedTuple):
    reply_to: str
    text: str


def ask(text: str, asker: object) -> Any:
    """The scheduler's answer. None if none comes in time, and at once if no scheduler listens.

    Each asker has one question in line at a time, so that nobody waits behind many of another's.
    """
    redis, question = wakeups.redis(), Question(f"slipway:scheduler:answer:{uuid4().hex}", text)
    deadline = time.monotonic() + _ANSWER_TIMEOUT_SECONDS

    def in_turn() -> Any:
        turn = redis.lock(f"slipway:scheduler:asking:{asker}", 2 * _ANSWER_TIMEOUT_SECONDS, sleep=0.05)
        if not (redis.exists(_LISTENING) and turn.acquire(blocking_timeout=_ANSWER_TIMEOUT_SECONDS)):
            return None
        try:
            return exchange()
        finally:
            with suppress(LockError):  # Redis was emptied
                turn.release()

    def exchange() -> Any:
        wakeups.push(QUESTIONS, json.dumps(question), keep=_MOST_QUESTIONS)
        while time.monotonic() < deadline:
            if found := redis.blpop([question.reply_to], _BLOCK_SECONDS):
                return json.loads(found[1])
        redis.lrem(QUESTIONS, 1, json.dumps(question))
        return None

    return wakeups.call(in_turn)


def answer(question: Question, value: object) -> None:
    wakeups.call(lambda: wakeups.push(question.reply_to, json.dumps(value), keep=1))


def listen(seconds: int) -> None:
    """Says that questions will be answered for so long."""
    wakeups.call(lambda: wakeups.redis().set(_LISTENING, 1, ex=seconds))


def receive(seconds: float, *, wakeups_too: bool, questions_too: bool) -> Question | bool:
    """Waits at most so long. Returns a question, or else whether a pass was asked for. Wake-ups come first."""
    keys = [key for key, wanted in ((wakeups.PASS_WANTED, wakeups_too), (QUESTIONS, questions_too)) if wanted]
    seconds = min(max(seconds, 0.01), _BLOCK_SECONDS)
    found = wakeups.call(lambda: wakeups.redis().blpop(keys, seconds) or ()) if keys else None
    if found is None:
        time.sleep(seconds)
    if found and found[0] == QUESTIONS.encode():
        return Question(*json.loads(found[1]))
    return bool(found)
