"""Finds text in stored logs, as it would be seen in a terminal."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from django.db.models import Max, Q, Sum

from jobs.coordination import heavy
from jobs.logs import archive
from jobs.logs.terminal import to_plain
from jobs.models import LogChunk, Replica

MAX_MATCHES = 200
_BATCH = 50
_CONTEXT = 500  # characters on each side
_MAX_LIGHT_BYTES = 2**20
_CONTROL = "[\x01-\x08\x0b-\x1f\x7f]"
_WORD = re.compile(r"[A-Za-z0-9]+|\S")  # a colour code may sit between two of these; Chinese has no spaces


@dataclass(frozen=True)
class Match:
    attempt: int
    replica: str
    line: str  # without colours


@dataclass(frozen=True)
class SearchResult:
    matches: list[Match]
    more: bool


@dataclass
class Search:
    """For the first lines that hold the text, in any letter case. The text is literal, not a pattern."""

    text: str
    most: int = MAX_MATCHES
    _matches: list[Match] = field(default_factory=list)
    _cursor: int = 0  # the last chunk that was searched

    def run(self, replicas: Sequence[Replica]) -> SearchResult:
        """A later run reads only what has been stored since."""
        if not self.text or "\0" in self.text:
            return SearchResult([], more=False)
        by_id = {replica.pk: replica for replica in replicas}
        chunks = LogChunk.objects.filter(replica__in=by_id)
        unread = chunks.filter(pk__gt=self._cursor).aggregate(
            end=Max("pk", default=0), size=Sum(archive.SIZE, default=0)
        )
        heavy.defer_reading_if(lambda: unread["size"] > _MAX_LIGHT_BYTES)
        end, loader = unread["end"], archive.Loader()
        likely = chunks.filter(_prefilter(self.text), pk__lte=end)
        while self._cursor < end and len(self._matches) <= self.most:
            batch = list(loader.load(likely.filter(pk__gt=self._cursor)[:_BATCH]))
            self._cursor = batch[-1].pk if len(batch) == _BATCH else end
            found = (match for chunk in batch for match in self._in(chunk.text, by_id[chunk.replica]))
            self._matches += islice(found, self.most + 1 - len(self._matches))
        matches = self._matches + [match for replica in replicas for match in self._in(replica.unfinished, replica)]
        return SearchResult(matches[: self.most], more=len(matches) > self.most)

    def _in(self, printed: str, replica: Replica) -> Iterator[Match]:
        wanted, lines = self.text.lower(), printed.split("\n")
        for word in _words(wanted):  # drawing a line as a terminal does is slow
            lines = [line for line in lines if word in line.lower()]
        for line in map(to_plain, lines):
            if (place := line.lower().find(wanted)) >= 0:
                shown = line[max(place - _CONTEXT, 0) : place + len(wanted) + _CONTEXT]
                yield Match(replica.attempt.number, replica.name, shown)


def searched_replicas(job_id: str, replica: str = "", attempt: int | None = None) -> list[Replica]:
    """Those of all attempts, unless one is named."""
    replicas = Replica.objects.filter(attempt__job=job_id).select_related("attempt")
    replicas = replicas.only("role", "index", "unfinished", "attempt__number")
    chosen = replicas.filter(attempt__number=attempt) if attempt else replicas
    return [each for each in chosen if replica in ("", each.name)]


def _words(text: str) -> list[str]:
    """The longest first, since those are the rarest."""
    return sorted(dict.fromkeys(_WORD.findall(text)), key=len, reverse=True)[:10]


def _prefilter(text: str) -> Q:
    """Narrows the chunks down in SQL: to those with the text, or with its words and a terminal's codes."""
    return archive.ARCHIVED | Q(*map(_holds, _words(text)), _holds(text) | Q(text__regex=_CONTROL))


def _holds(text: str) -> Q:
    """The cases of each letter are spelled out, since the database's locale may know only those of ASCII."""
    if text.lower() == text.upper():
        return Q(text__contains=text)
    cases = (sorted({letter, letter.lower(), letter.upper(), letter.upper().lower()}) for letter in text)
    return Q(text__regex="".join(f"(?:{'|'.join(map(re.escape, spellings))})" for spellings in cases))
