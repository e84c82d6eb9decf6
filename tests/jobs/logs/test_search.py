import pytest

from jobs.logs import archive
from jobs.logs.search import Search, searched_replicas
from slipway.states import Cause
from tests.factories import make_pool, make_team, make_user
from tests.jobs.api.rows import finish, running, say, start


@pytest.fixture
def job(db):
    make_pool()
    return running(make_user("ada", make_team()), replicas=2)


def lines(job, text, **options):
    found = Search(text, **options).run(searched_replicas(job.pk))
    return [(match.replica, match.line) for match in found.matches], found.more


def test_text_is_found_as_a_terminal_shows_it(job):
    say(job, "fine\n\x1b[31mError:\x1b[0m disk full\n")
    say(job, "error: disk slow\rall is well here\nÉCHEC\n", "worker-1")
    assert lines(job, "error: DISK") == ([("worker-0", "Error: disk full")], False)
    assert lines(job, "échec") == ([("worker-1", "ÉCHEC")], False)
    assert lines(job, "31m") == ([], False)


@pytest.mark.parametrize("text", ["损失", "->", "ОШИБКА", "Größe (mb)", "[a-z]\\d", "loss=0.5"])
def test_the_database_picks_the_chunks_for_any_text(job, text, monkeypatch):
    say(job, "step 1 - loss: 0.5 > 0\n")
    say(job, line := "损失 -> ошибка GRÖßE (MB) [a-z]\\d Loss=0.5\n")
    say(job, "\x1b[33mloss\x1b[0m=\x1b[36m0.5\x1b[0m\n")
    loaded, chunk = [], archive.Chunk
    monkeypatch.setattr(archive, "Chunk", lambda *fields: loaded.append(fields) or chunk(*fields))
    found = [line for _, line in lines(job, text)[0]]
    assert found == [line.strip(), "loss=0.5"][: 1 + (text == "loss=0.5")]
    assert len(loaded) == len(found)


def test_a_colour_may_change_where_no_space_is(job):
    say(job, "\x1b[31m错误\x1b[0m磁盘已满\nval_\x1b[1mloss\x1b[0m\n")
    for text in ("错误磁盘已满", "val_loss"):
        assert lines(job, text)[0] == [("worker-0", text)]


def test_the_text_is_no_pattern(job):
    say(job, "100% done\n100 done\n")
    assert lines(job, "0% d")[0] == [("worker-0", "100% done")]
    assert lines(job, ".*")[0] == lines(job, "\0")[0] == []


def test_it_stops_at_the_limit_and_says_so(job):
    for number in range(60):
        say(job, f"hit {number}\n")
    assert lines(job, "hit", most=55) == ([("worker-0", f"hit {number}") for number in range(55)], True)
    assert lines(job, "hit", most=60)[1] is False


def test_a_search_goes_on_into_new_lines_bars_and_attempts(job):
    search = Search("hit")

    def found():
        return [(match.attempt, match.line) for match in search.run(searched_replicas(job.pk)).matches]

    assert found() == []
    say(job, "hit 1\n")
    assert found() == found() == [(1, "hit 1")]
    say(start(finish(job, Cause.PREEMPTED)), "hit 2\n", unfinished="\rhit 3\n")
    assert found() == [(1, "hit 1"), (2, "hit 2"), (2, "hit 3")]
