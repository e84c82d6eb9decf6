import json
import logging
import sys

import pytest

from portal import logs

FORGERIES = ['\n{"level": "ERROR"}', "\r2026-01-01 ERROR", "\u2028x", "\x85x", "\x1b[2K", "\x0bx", "\ud800\n"]


def record(text):
    try:
        raise ValueError(text)
    except ValueError:
        return logging.makeLogRecord({"msg": "Job %s", "args": (text,), "job": "k3x", "exc_info": sys.exc_info()})


@pytest.mark.parametrize("text", FORGERIES)
def test_a_json_record_is_one_line_that_gives_the_text_back(text):
    line = logs.JsonFormatter().format(record(text))
    assert line.isascii() and line.isprintable()
    fields = json.loads(line)
    assert (fields["job"], fields["message"]) == ("k3x", f"Job {text}")
    assert f"ValueError: {text}".rstrip() in fields["exception"]


@pytest.mark.parametrize("text", FORGERIES)
def test_users_text_never_starts_a_plain_line(text):
    formatted = logs.PlainFormatter().format(record(text))
    first, *rest = formatted.splitlines()
    assert " job=k3x Job " in first and "\x1b" not in formatted
    assert rest and all(line.startswith("    ") for line in rest)


@pytest.mark.parametrize(
    ("options", "named"), [({"format": "xml", "level": "info"}, "FORMAT"), ({"format": "JSON", "level": "x"}, "LEVEL")]
)
def test_a_wrong_log_setting_is_named(options, named):
    with pytest.raises(SystemExit, match=f"SLIPWAY_LOG_{named} is .* must be one of"):
        logs.configure(options)
