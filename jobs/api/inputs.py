"""Reads a request's body and parameters, and looks up the objects that it names."""

import re
from itertools import chain
from typing import Any

from django.utils import timezone
from rest_framework.exceptions import APIException, NotFound, UnsupportedMediaType
from rest_framework.request import Request
from rest_framework.serializers import DateField, Serializer

from jobs.api.body_limit import TOO_LARGE
from jobs.api.errors import problems_in
from jobs.coordination import heavy
from jobs.models import Job
from jobs.models.ids import by_id
from quotas.models import Team
from slipway.spec import Problem, SpecError, read_document
from slipway.spec.limits import MAX_DOCUMENT_BYTES
from slipway.spec.problems import join_path, refuse
from slipway.text import clip, suggest

MEDIA_TYPES = ("application/json", "application/yaml")
_ACCEPTED = re.compile(r"((application|text)/(x-)?(json|ya?ml))?")


class TooLarge(APIException):
    status_code = 413
    default_detail = TOO_LARGE


class PeriodSerializer(Serializer):
    first = DateField(required=False, help_text="By default, the first of the last day's month.")
    last = DateField(required=False, help_text="By default, today.")

    def validate(self, params: dict[str, Any]) -> dict[str, Any]:
        last = params.setdefault("last", timezone.localdate())
        heavy.defer_long_report(params.setdefault("first", last.replace(day=1)), last)
        return params


def body(request: Request, *, optional: bool = False) -> bytes:
    """Not `request.data`, which takes a chunked body for an empty one."""
    content = request.read(MAX_DOCUMENT_BYTES + 1)
    if optional and content.strip() in (b"", b"null"):
        return b"{}"
    media_type = request.content_type.partition(";")[0].strip().lower()
    if not _ACCEPTED.fullmatch(media_type):
        message = f"A body of type {clip(media_type)} is not read. Send Content-Type: {' or '.join(MEDIA_TYPES)}."
        raise UnsupportedMediaType(media_type, message)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise TooLarge
    return bytes(content)


def document(request: Request) -> Any:
    return read_document(body(request))


def fields(request: Request, serializer: type[Serializer], *, optional: bool = False) -> dict[str, Any]:
    data, keys = read_document(body(request, optional=optional)), serializer().fields
    if not isinstance(data, dict):
        raise SpecError([Problem("", f"Expected a mapping with the keys: {', '.join(keys)}.")])
    unknown = (Problem(join_path(key), f"Unknown key. {suggest(key, keys)}") for key in data if key not in keys)
    given = serializer(data=data)
    refuse(chain(unknown, () if given.is_valid() else problems_in(given.errors)))
    return dict(given.validated_data)


def parameters(request: Request, serializer: type[Serializer]) -> dict[str, Any]:
    # A plain mapping, since in a form's data a missing boolean counts as false.
    return _validated(serializer(data={key: value for key, value in request.query_params.dict().items() if value}))


def idempotency_key(request: Request) -> str:
    key = request.headers.get("Idempotency-Key", "")
    if len(key) > 200 or not key.isprintable():
        raise SpecError([Problem("Idempotency-Key", "Use up to 200 printable characters, such as a UUID.")])
    return key


def job(request: Request, id: str) -> Job:
    if found := by_id(Job.objects.visible_to(request.user).select_related("team", "owner"), id):
        return found
    raise NotFound(f"Your teams have no job {clip(id)}.")


def team(request: Request, slug: str) -> Team:
    if found := Team.objects.visible_to(request.user).filter(slug=slug.lower()).first():
        return found
    raise NotFound(f"You are in no team {clip(slug)}.")


def _validated(serializer: Serializer) -> dict[str, Any]:
    serializer.is_valid(raise_exception=True)
    return dict(serializer.validated_data)
