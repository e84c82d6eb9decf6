import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobs.logs.cursor import GAP, LONGEST_LINE, Cursor, Reader


def stamped(*lines):
    """From pairs of a time in milliseconds and a text, with trailing zeros cut as Go does."""
    return "".join(
        f"2026-01-01T00:00:{f'{ms / 1000:06.3f}'.rstrip('0').rstrip('.') or '00':0>2}Z {text}\n" for ms, text in lines
    ).encode()


texts = st.text(st.characters(exclude_characters="\n\0", exclude_categories=["Cs"]), max_size=5)


@settings(derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 0, 1, -10, -70, 700]), texts), max_size=12), st.data())
def test_a_stream_that_breaks_anywhere_goes_on_with_nothing_lost_or_doubled(steps, data):
    times = [sum(step for step, _ in steps[: number + 1]) + 11_000 for number in range(len(steps))]
    stream = stamped(*zip(times, (text for _, text in steps), strict=True))
    cursor, log = Cursor(), ""
    for end in (*sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=3))), len(stream)):
        reader, middle = Reader(cursor), data.draw(st.integers(0, end))
        log += reader.feed(stream[:middle]) + reader.feed(stream[middle:end])
        cursor = reader.cursor
    assert log == "".join(f"{text}\n" for _, text in steps)


def test_lines_of_stdout_and_stderr_that_are_out_of_order_are_not_doubled():
    lines = [(1003, "err"), (1001, "out"), (1002, "new")]
    first = Reader(Cursor())
    first.feed(stamped(*lines[:2]))
    assert Reader(first.cursor).feed(stamped(*lines)) == "new\n"


def test_a_log_that_rotated_past_the_cursor_has_its_gap_marked():
    first = Reader(Cursor())
    first.feed(stamped((1001, "old")))
    assert Reader(first.cursor).feed(stamped((9001, "new"))) == f"{GAP}new\n"


def test_an_endless_line_is_cut_and_bytes_that_are_no_text_are_replaced():
    reader = Reader(Cursor())
    assert reader.feed(stamped((1, "x" * 3 * LONGEST_LINE))[:-1]).count("\n") == 3
    assert reader.feed(b"\0\xff", final=True).endswith("x\ufffd\ufffd\n")


def test_the_kubelets_own_words_are_not_the_programs():
    assert Reader(Cursor()).feed(b"unable to retrieve container logs", final=True) == ""


@pytest.mark.parametrize(
    "error",
    [
        f'rpc error: code = NotFound desc = an error occurred when try to find container "{"a" * 64}": not found',
        'failed to watch directory "/var/log/pods/a/main": no such file or directory',
        'failed to open log file "/var/log/pods/a/main/0.log": permission denied',
        "failed to create fsnotify watcher: too many open files",
    ],
)
@pytest.mark.parametrize("own", ["saved", "rpc error: code = NotFound desc = no such model"])
def test_the_kubelets_error_is_taken_off_a_last_line_without_a_newline_and_off_no_other(own, error):
    stream = stamped((1, error), (2, own + error))[:-1]
    assert Reader(Cursor()).feed(stream, final=True) == f"{error}\n{own}\n"
