"""What the Code tab shows: the job's files, or how they and its spec differ from another job's."""

from itertools import islice
from typing import Any

from django.http import QueryDict
from django.urls import reverse

from jobs.blobs.bucket import Unavailable
from jobs.code import browsing
from jobs.code.parsing import Entry
from jobs.code.reading import Expired, JobCode, code_of
from jobs.coordination import heavy
from jobs.metrics import comparison
from jobs.models import Job
from jobs.models.ids import AmbiguousId, by_id
from jobs.web import file_tree
from jobs.web.file_tree import PAGE_SIZE, Row
from quotas.models import Viewer
from slipway.chunks import order
from slipway.paths import Glob
from slipway.text import clip

_CHANGES = 30  # on a page
_SUGGESTED = 20
_LINE_KINDS = {"+": "added", "-": "removed", "@": "place", "\\": "place"}


def context(job: Job, query: QueryDict, viewer: Viewer) -> dict[str, Any]:
    path, find, after = query.get("path", "").strip("/"), query.get("find", "").strip(), query.get("after", "")
    base_id, tab_url = query.get("base", "").strip(), reverse("job_code", args=[job.pk])
    earlier = Job.objects.filter(team=job.team_id, owner=job.owner_id, created_at__lt=job.created_at)
    found: dict[str, Any] = {
        **{"top": "Code", "tab_url": tab_url, "path": path, "crumbs": file_tree.crumbs(path), "find": find},
        **{"after": after, "base_id": base_id, "earlier": earlier.only("name").order_by("-created_at")[:_SUGGESTED]},
    }
    try:
        if not base_id:
            return found | _files(job, path, find, after)
        if not (base := by_id(Job.objects.visible_to(viewer), clip(base_id))):
            return found | {"problem": f"Your teams have no job {clip(base_id)}."}
        found |= {"base": base, "settings": _settings(base, job)}
        return found | _changes(code_of(base), code_of(job), after)
    except (AmbiguousId, Expired, Unavailable) as error:
        return found | {"problem": error}


def _files(job: Job, path: str, find: str, after: str) -> dict[str, Any]:
    if not (code := code_of(job)):
        return {"problem": "This job was submitted without files. It runs what its image holds."}
    heavy.defer_reading_if(code.is_large)
    if (entry := code.find(path) if path else None) and entry.kind == "file":
        start = browsing.start_of(code, entry, file_tree.bytes_to_preview(path, entry.size))
        return {"file": _row(job, entry, path), "preview": file_tree.preview(path, entry.size, start)}
    if find:
        glob = Glob(file_tree.glob_for(path, find))
        found = (each for each in code.entries() if glob.covers(each.path))
    else:
        found = (each for each in browsing.in_folder(code.entries(), path))
    shown = list(islice((each for each in found if order(each.path) > order(after)), PAGE_SIZE + 1))
    return {
        "rows": sorted((_row(job, each, path) for each in shown[:PAGE_SIZE]), key=file_tree.order),
        "next_after": shown[PAGE_SIZE - 1].path if len(shown) > PAGE_SIZE else "",
        "archive": reverse("api:code-archive", args=[job.pk]),
        "problem": "No file matches." if find else "This folder is empty." if entry else "The code has no such file.",
    }


def _row(job: Job, entry: Entry, folder: str) -> Row:
    download = reverse("api:code-file", args=[job.pk, entry.path]) if entry.kind == "file" else ""
    name = entry.path.removeprefix(f"{folder}/")
    return Row(entry.path, name, entry.kind, entry.size, target=entry.link or None, download=download)


def _settings(base: Job, job: Job) -> list[comparison.Setting]:
    """Without the digests of their code, since the files themselves are compared."""
    return [setting for setting in comparison.settings([base, job]) if setting.path not in ("files", "code")]


def _changes(old: JobCode | None, new: JobCode | None, after: str) -> dict[str, Any]:
    changes, has_more = browsing.page(old, new, after, _CHANGES)
    return {
        "changes": [(change, _lines(browsing.patch(old, new, change))) for change in changes],
        "next_after": changes[-1].path if has_more else "",
    }


def _lines(patch: str | None) -> list[tuple[str, str]] | None:
    return None if patch is None else [(_LINE_KINDS.get(line[0], ""), line) for line in patch.split("\n")[:-1]]
