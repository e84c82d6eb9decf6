"""A job's log as pages of HTML, which static/js/log-view.js strings together."""

from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlencode

from django.db.models import Max
from django.http import QueryDict
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from jobs.coordination import heavy
from jobs.logs import reading, terminal
from jobs.models import Job, LogChunk, Replica
from jobs.streaming.streams import Batch, event
from jobs.web.access import number
from slipway.text import clip

_BLOCK = 200  # lines; static/slipway.css has their height
_MAX_LIGHT_CHARACTERS = 2**18
_MAX_PAGES_BEHIND = 16  # pages of about a MiB. A viewer who is further behind goes to the end.


def lines_of(text: str) -> list[SafeString]:
    return [mark_safe(line) for line in terminal.to_html(text)]


@dataclass
class LogView:
    job_id: str
    attempt: int  # 0 for the latest, whichever that comes to be
    replica: str  # "" for all, merged
    _pages_behind: int = 0

    @classmethod
    def from_query(cls, job: Job, query: QueryDict) -> Self:
        return cls(job.pk, min(number(query.get("attempt")), job.attempt_count), clip(query.get("replica", "")))

    def replicas(self) -> tuple[int, list[Replica]]:
        attempt = self.attempt or Job.objects.values_list("attempt_count", flat=True).get(pk=self.job_id)
        found = Replica.objects.filter(attempt__job=self.job_id, attempt__number=attempt)
        return attempt, list(found.only("role", "index", "unfinished"))

    def chosen(self) -> tuple[int, list[Replica]]:
        attempt, replicas = self.replicas()
        return attempt, [replica for replica in replicas if self.replica in ("", replica.name)]

    def unfinished(self) -> dict[str, Any]:
        replicas = self.chosen()[1]
        found = reading.unfinished(replicas)
        shown = [(name, lines_of(line)[0]) for name, line in found[: reading.MAX_UNFINISHED]]
        return {"unfinished": shown, "more_unfinished": len(found) - len(shown), "is_merged": len(replicas) > 1}

    def end(self) -> dict[str, Any]:
        attempt, replicas = self.chosen()
        last = LogChunk.objects.filter(replica__in=replicas).aggregate(last=Max("pk"))["last"] or 0
        return self.before(last + 1, attempt, replicas) | {"cursor": f"{attempt}-{last}", "fresh": True}

    def before(self, chunk: int, attempt: int, replicas: list[Replica]) -> dict[str, Any]:
        page = reading.read(replicas, chunk, backwards=True)
        return self._html(page, len(replicas) > 1) | {"earlier": page.more and self._url(attempt, page.cursor)}

    def feed(self, cursor: str) -> tuple[Batch, str]:
        attempt, replicas = self.chosen()
        shown, _, chunk = cursor.partition("-")
        if shown != str(attempt) or self._pages_behind >= _MAX_PAGES_BEHIND:
            context, self._pages_behind = self.end(), 0
        else:
            page = reading.read(replicas, number(chunk))
            self._pages_behind = self._pages_behind + 1 if page.more else 0
            if not page.pieces:
                return Batch(), cursor
            earlier = number(chunk) and self._url(attempt, number(chunk) + 1)
            context = self._html(page, len(replicas) > 1) | {"cursor": f"{attempt}-{page.cursor}", "earlier": earlier}
        text = event("log", render_to_string("job/log_page.html", {"page": context}), context["cursor"])
        return Batch(text, more=self._pages_behind > 0), context["cursor"]

    def _url(self, attempt: int, before: int) -> str:
        query = urlencode({"attempt": attempt, "replica": self.replica, "before": before})
        return f"{reverse('job_log', args=[self.job_id])}?{query}"

    def _html(self, page: reading.Page, named: bool) -> dict[str, Any]:
        heavy.defer_reading_if(lambda: sum(len(text) for _, text in page.pieces) > _MAX_LIGHT_CHARACTERS)
        # Joined here, since a template would take a second over a page's lines.
        lines = [
            f"<p><b>{escape(name)}</b>{line}</p>" if named else f"<p>{line}</p>"
            for name, text in page.pieces
            for line in terminal.to_html(text)
        ]
        blocks = [lines[start : start + _BLOCK] for start in range(0, len(lines), _BLOCK)]
        return {"lines": len(lines), "blocks": [(mark_safe("".join(one)), len(one) == _BLOCK) for one in blocks]}
