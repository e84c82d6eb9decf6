"""What every command shares: results go to standard output, all else to standard error, and text stays text."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from functools import wraps
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from slipway.errors import SlipwayError
from slipway.text import exact, shown
from slipway.units import parse_duration

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JobId = Annotated[
    str, typer.Argument(metavar="JOB", help="The job's id, or its first few characters.", show_default=False)
]

ERROR_STATUS = 2
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {"succeeded": "green", "failed": "red", "running": "blue", "cancelled": "dim"}


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        echo_err(record.getMessage())


def show_notices() -> None:
    """Those of the client, such as that it waits for a turn."""
    log = logging.getLogger("slipway")
    log.handlers = [_Notices()]
    log.setLevel(logging.INFO)


def report_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a failure into its cause and an exit status."""

    @wraps(command)
    def run(**options: Any) -> None:
        try:
            return command(**options)
        except BrokenPipeError:
            raise  # as in `slipway logs JOB | head`, which Typer ends quietly
        except OSError as error:
            failure = SlipwayError(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except UnicodeEncodeError as error:
            failure = SlipwayError(f"{error.object!r} is not valid text.")
        except SlipwayError as error:
            failure = error
        if options.get("as_json"):
            print_json({"errors": [asdict(problem) for problem in failure.problems]})
        else:
            echo_err(f"Error: {failure}" if len(failure.problems) == 1 else f"Errors:\n{failure}")
        raise typer.Exit(ERROR_STATUS)

    return run


def echo(text: str) -> None:
    write(f"{_replace_controls(text)}\n")


def echo_err(text: str) -> None:
    print(_replace_controls(text), file=sys.stderr, flush=True)


def status_printer() -> Callable[[str], None]:
    """A function that prints a message to standard error, unless it is the last one again."""
    last = [""]

    def tell(message: str) -> None:
        if message != last[0]:
            echo_err(message)
        last[0] = message

    return tell


def write(text: str) -> None:
    """As it is, with a log's colours and progress bars."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def print_json(data: object, *, one_line: bool = False) -> None:
    write(json.dumps(data, indent=None if one_line else 2) + "\n")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(_replace_controls(heading)), overflow="fold", no_wrap=heading in ("ID", "STATE"))
    for row in rows:
        cells = [_replace_controls("-" if cell is None else str(cell)) for cell in row]
        styles = [_COLOURS.get(cell, "") * (name == "STATE") for name, cell in zip(headings, cells, strict=True)]
        table.add_row(*map(Text, cells, styles))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def figure(value: float | str | None) -> str | None:
    """A curve's value as it was printed. The API sends NaN and infinities as text."""
    return exact(value) if isinstance(value, int | float) else value


def local_time(moment: str, *, seconds: bool = False) -> str:
    return datetime.fromisoformat(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M")


def read_moment(option: str, text: str | None) -> datetime | None:
    """From how long ago it was, or from a day or a time in this machine's zone."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).astimezone()
    with suppress(ValueError, OverflowError):
        return datetime.now(UTC) - parse_duration(text)
    raise SlipwayError(f"{option} takes such as 10m, 2d, 2026-01-31 or '2026-01-31 14:00', not {shown(text)}.")


def _replace_controls(text: str) -> str:
    """Others wrote much of what is shown, and a terminal obeys control characters."""
    return _CONTROL.sub("\ufffd", text)
