"""The code that a job ran."""

from itertools import islice

from django.http import HttpResponseBase
from drf_spectacular.utils import extend_schema
from rest_framework import serializers as s
from rest_framework.decorators import api_view
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from jobs.api import inputs
from jobs.api.paging import PathCursor, page_of_files
from jobs.api.schema import page_of
from jobs.api.serializers import OrNull
from jobs.code import browsing
from jobs.code.reading import code_of
from jobs.streaming import downloads
from slipway.text import clip

_FILES, _CHANGES = 5000, 50  # on a page


class CodeQuery(s.Serializer):
    cursor = PathCursor()


class DiffQuery(CodeQuery):
    base = s.CharField(help_text="The id of the job to compare it with.")


class CodeFileSerializer(s.Serializer):
    path = s.CharField()
    kind = s.CharField(help_text="file, link or, for an empty one, folder.")
    size = s.IntegerField()
    executable = s.BooleanField()
    link = OrNull(help_text="A link's target.")


class CodeChangeSerializer(s.Serializer):
    path = s.CharField()
    change = s.CharField(help_text="added, removed or changed, from the base to this job.")
    patch = s.CharField(allow_null=True, help_text="A unified diff's hunks. Null for a binary or very large file.")


@extend_schema(
    operation_id="jobs_code_list",
    summary="List the files of a job's code",
    parameters=[CodeQuery],
    responses=page_of(CodeFileSerializer),
)
@api_view(["GET"])
def listing(request: Request, id: str) -> Response:
    code, query = code_of(inputs.job(request, id)), inputs.parameters(request, CodeQuery)
    found = list(islice(browsing.entries(code, query["cursor"]), _FILES + 1))
    return page_of_files(request, CodeFileSerializer(found[:_FILES], many=True).data, has_more=len(found) > _FILES)


@extend_schema(summary="Download one file of a job's code", responses={(200, "application/octet-stream"): bytes})
@api_view(["GET"])
def file(request: Request, id: str, path: str) -> HttpResponseBase:
    code = code_of(job := inputs.job(request, id))
    if not code or not (entry := code.find(path)) or entry.kind != "file":
        raise NotFound(f'The job\'s code has no file "{clip(path, 200)}".')
    return downloads.stored_code(request, job, code.read(entry), path.rpartition("/")[2], size=entry.size)


@extend_schema(summary="Download a job's code", responses={(200, "application/gzip"): bytes})
@api_view(["GET"])
def archive(request: Request, id: str) -> HttpResponseBase:
    if not (code := code_of(job := inputs.job(request, id))):
        raise NotFound("The job was submitted without files.")
    return downloads.stored_code(
        request, job, code.archive(), f"{job.pk}-code.tar.gz", "application/gzip", size=code.archive_size
    )


@extend_schema(
    summary="Compare a job's code with another's", parameters=[DiffQuery], responses=page_of(CodeChangeSerializer)
)
@api_view(["GET"])
def diff(request: Request, id: str) -> Response:
    job, query = inputs.job(request, id), inputs.parameters(request, DiffQuery)
    old, new = code_of(inputs.job(request, query["base"])), code_of(job)
    changes, has_more = browsing.page(old, new, query["cursor"], _CHANGES)
    rows = [{"path": one.path, "change": one.change, "patch": browsing.patch(old, new, one)} for one in changes]
    return page_of_files(request, rows, has_more=has_more)
