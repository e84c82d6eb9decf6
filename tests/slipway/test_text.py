import pytest

from slipway.text import sentences, suggest

KEYS = ["name", "args", "team", "image", "gpus"]


@pytest.mark.parametrize(("typed", "meant"), [("nmae", "name"), ("arg", "args"), ("mage", "image"), ("GPU", "gpus")])
def test_a_slip_gets_the_word_that_was_meant(typed, meant):
    assert suggest(typed, KEYS) == f'Did you mean "{meant}"?'


def test_another_short_word_is_no_slip():
    assert suggest("tags", KEYS).startswith("Use one of")


def test_a_clusters_words_get_a_period_only_if_more_follows():
    assert sentences("worker-0: Blocked", "It keeps its place.") == "worker-0: Blocked. It keeps its place."
    assert sentences("It failed.", "", "worker-0: Blocked", "") == "It failed. worker-0: Blocked"
    assert sentences("", "") == ""
