"""YAML and JSON, read so that no scalar changes its spelling.

A scalar becomes a number or a boolean only if printing that gives the same text back. So `4` is a number, while
`007`, `3.10`, `1e-4` and `no` stay text, and the field that wants a number reads one from it.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from jobs.spec.limits import MAX_DEPTH, MAX_DOCUMENT_BYTES, MAX_VALUES
from jobs.spec.problems import UNSTORABLE, Problem, SpecError, join_path, refuse, shown
from jobs.spec.units import format_memory

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:)?|[\[\]{},]')
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_NULLS = ("", "~", "null", "Null", "NULL")
_VERBATIM = ("env", "args", "command", "files")  # in these, even `~` and `null` are text
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
_TOO_DEEP = f"It is nested more than {MAX_DEPTH} levels deep."
_TOO_MANY = f"It holds more than {MAX_VALUES:,} values, counting what each alias stands for."


def read_document(raw: bytes | str) -> Any:
    documents = read_documents(raw)
    if len(documents) != 1:
        found = f"It holds {len(documents)} documents, divided by ---" if documents else "It is empty"
        raise SpecError([Problem("", f"{found}. Expected one YAML or JSON document.")])
    return documents[0]


def read_documents(raw: bytes | str, limit: int = MAX_DOCUMENT_BYTES) -> list[Any]:
    text = decode(raw, limit)
    documents = _read_json(text, limit) if re.match(r"\s*[\[{]", text) else _read_yaml(text, limit)
    for document in documents:
        refuse(unstorable(document))
    return [document for document in documents if document is not None]


def decode(raw: bytes | str, limit: int) -> str:
    if len(raw) > limit:
        raise SpecError([Problem("", f"The document has {len(raw):,} bytes; the limit is {format_memory(limit)}.")])
    if not isinstance(raw, str):
        encoding = json.detect_encoding(raw)
        try:
            raw = raw.decode(encoding)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
            raise _at(line, "This is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from None
    # Ctrl-Z is how `copy` on Windows ends a file.
    return raw.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def unstorable(data: object, *path: object) -> Iterator[Problem]:
    if len(path) > MAX_DEPTH:
        yield Problem(join_path(*path), _TOO_DEEP)
    elif isinstance(data, str) and (found := UNSTORABLE.search(data)):
        hint = "Remove it, or give a binary file as {base64: ...}."
        yield Problem(join_path(*path), f"The character U+{ord(found[0]):04X} cannot be stored. {hint}")
    elif isinstance(data, dict | list | tuple):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from unstorable(key, *path, key)
            yield from unstorable(value, *path, key)


def typed(text: str) -> str | int | float | bool:
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9][0-9.e+-]{2,24}", text):
        try:
            return float(text) if repr(float(text)) == text else text
        except ValueError:
            pass
    return text


def _at(line: int, message: str, path: str = "") -> SpecError:
    return SpecError([Problem(path, f"Line {line}: {message}")])


def _given_twice(key: str) -> str:
    return f"The key {shown(key)} is given twice. Keep one."


def _read_json(text: str, limit: int) -> list[Any]:
    duplicate = _survey_json(text)
    try:
        document = json.loads(text, parse_int=typed, parse_float=typed, parse_constant=str)
    except json.JSONDecodeError as error:
        try:
            return _read_yaml(text, limit)  # `{name: x}` is YAML
        except SpecError:
            if not re.match(r'[\s\[]*\{\s*"', text):
                raise
        raise _at(error.lineno, f"This is not valid JSON: {error.msg} (column {error.colno}).") from None
    if duplicate:
        raise _at(text.count("\n", 0, duplicate.start()) + 1, _given_twice(json.loads(duplicate[1])))
    return [document]


def _survey_json(text: str) -> re.Match[str] | None:
    """Apply the limits before anything is built, and find the first repeated key: `json` does neither."""
    levels: list[set[str]] = [set()]
    duplicate = None
    for count, token in enumerate(_JSON_TOKEN.finditer(text)):
        if token[0] in ("[", "{"):
            levels.append(set())
        elif token[0] in ("]", "}") and len(levels) > 1:
            levels.pop()
        elif token[2]:
            key = _json_key(token[1])
            duplicate = duplicate or (token if key in levels[-1] else None)
            levels[-1].add(key)
        if len(levels) > MAX_DEPTH or count > 2 * MAX_VALUES:
            raise _at(text.count("\n", 0, token.start()) + 1, _TOO_DEEP if len(levels) > MAX_DEPTH else _TOO_MANY)
    return duplicate


def _json_key(token: str) -> str:
    try:
        return str(json.loads(token))
    except ValueError:
        return token


def _read_yaml(text: str, limit: int) -> list[Any]:
    if found := _CONTROL.search(text):
        raise _at(text.count("\n", 0, found.start()) + 1, f"Remove the control character U+{ord(found[0]):04X}.")
    if found := re.search("^ *\xa0[ \xa0]*+(?:- |[\\w.-]++:)", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        raise _at(line, "It is indented with no-break spaces, as copied from a web page. Use plain spaces.")
    try:
        return _Builder(text, limit).documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        tabbed = re.match(r" *\t", "".join(text.split("\n", line + 1)[line : line + 1]))
        cause = "indent with spaces, not tabs" if tabbed else " ".join(filter(None, [error.problem, error.context]))
        raise _at(line + 1, f"This is not valid YAML: {cause}.") from None


class _Builder:
    """Builds data from the parser's events, so that the limits hold before memory is spent."""

    def __init__(self, text: str, limit: int) -> None:
        self.limit = limit
        self.events: Iterator[Any] = yaml.parse(text, _LOADER)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = self.characters = 0

    def documents(self) -> list[Any]:
        return [self.node(next(self.events), ()) for event in self.events if isinstance(event, yaml.DocumentStartEvent)]

    def node(self, event: Any, path: tuple[object, ...], *, verbatim: bool = False) -> Any:
        if len(path) >= MAX_DEPTH:
            raise self.error(event, _TOO_DEEP)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, path)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str", *_PLAIN_TAGS):
            raise self.error(
                event, f"The tag {shown(event.tag)} is not supported. Quote text that starts with !.", path
            )
        values, characters = self.values, self.characters
        self.count(event, 1, len(getattr(event, "value", "")))
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.child(item, path, index) for index, item in enumerate(self.until(yaml.SequenceEndEvent))]
        elif event.tag in _PLAIN_TAGS or (not event.style and not event.tag):
            value = None if event.value in _NULLS and not verbatim else typed(event.value)
        else:
            value = event.value
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - values, self.characters - characters)
        return value

    def child(self, event: Any, path: tuple[object, ...], key: object) -> Any:
        return self.node(event, (*path, key), verbatim=bool(path) and path[-1] in _VERBATIM)

    def mapping(self, path: tuple[object, ...]) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "A key must be plain text. Quote a value that starts with {{.", path)
            self.node(event, path)
            if event.value in own:
                raise self.error(event, _given_twice(event.value), (*path, event.value))
            value = self.child(next(self.events), path, event.value)
            if event.value != "<<" or event.style:
                own[event.value] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise self.error(event, "<< takes a mapping, or a list of them.", path)
                merged.update((key, item) for key, item in source.items() if key not in merged)
        return merged | own

    def alias(self, event: Any, path: tuple[object, ...]) -> Any:
        if event.anchor not in self.anchors:
            message = f"No anchor {shown(event.anchor)} ends before this alias. Quote text that starts with *."
            raise self.error(event, message, path)
        value, values, characters = self.anchors[event.anchor]
        self.count(event, values, characters)
        return value

    def count(self, event: Any, values: int, characters: int) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES:
            raise self.error(event, _TOO_MANY)
        if self.characters > self.limit:
            raise self.error(event, f"With its aliases written out, it is larger than {format_memory(self.limit)}.")

    def until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def error(self, event: Any, message: str, path: tuple[object, ...] = ()) -> SpecError:
        return _at(event.start_mark.line + 1, message, join_path(*path))
