"""Users' text: decoding it, quoting it in a message, and suggesting what they meant."""

import difflib
import json
from collections.abc import Iterable, Mapping, Sequence
from os.path import commonprefix
from typing import Any


def decode(content: bytes, errors: str = "strict") -> str:
    """UTF-8, UTF-16 (which PowerShell writes) or UTF-32, with or without a byte order mark."""
    return content.decode(json.detect_encoding(content), errors)


def decoding_message(error: UnicodeDecodeError) -> str:
    line = error.object[: error.start].decode(error.encoding).count("\n") + 1
    return f"Line {line}: This is not UTF-8 or UTF-16 text. Save the file as UTF-8."


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def clip(text: str, length: int = 60) -> str:
    """Users' text, short enough for a message, with what cannot be seen or stored spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shortened(text, length))


def told_apart(texts: Sequence[str], length: int) -> list[str]:
    """Clipped. Where that would make two alike, they lose a part of the beginning that they share instead."""

    def clipped(text: str) -> str:
        beginnings = (commonprefix([text, other]) for other in texts if other != text)  # noqa: RUF071 - not paths
        shared = max(map(len, beginnings), default=0)
        if len(text) <= length or shared < length - 1:
            return clip(text, length)
        return clip(f"{text[: length // 3]}…{text[shared - length // 3 :]}", length)

    return [clipped(text) for text in texts]


def shown(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return "an empty value" if value is None or value == "" else f'"{clip(str(value))}"'


def suggest(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    word = word[:60].lower()
    alike = difflib.get_close_matches(word, choices)
    # Short words of one length are close by chance, as tags is to args. A slip seldom hits the first letter.
    nearest = [one for one in alike if one[:1] == word[:1] or not len(one) == len(word) <= 4]
    return f'Did you mean "{nearest[0]}"?' if nearest else f"Use one of: {', '.join(choices)}."


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def sentences(*parts: str) -> str:
    """Joins those that are not empty. Another program's words often lack the period that has to come between."""
    *others, last = [part.strip() for part in parts if part.strip()] or [""]
    return " ".join([*(part if part.endswith((".", "!", "?")) else f"{part}." for part in others), last])


def describe_source(source: Mapping[str, Any]) -> str:
    """A spec's `source`."""
    branch = f" on {source['branch']}" if source.get("branch") else ""
    return f"commit {source['commit'][:12]}{branch}{', with uncommitted changes' if source.get('dirty') else ''}"


def format_step(step: float) -> str:
    """It may be a small fraction of an epoch."""
    return f"{step:,.15g}"


def exact(value: float) -> str:
    """The shortest text that is this very number."""
    return repr(value).removesuffix(".0").replace("nan", "NaN")
