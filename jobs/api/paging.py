from typing import Any

from django.core.exceptions import ValidationError
from django.db import DataError
from django.db.models import QuerySet
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import CharField
from rest_framework.serializers import ValidationError as InvalidField
from rest_framework.utils.urls import replace_query_param

from jobs.coordination import heavy
from slipway.spec import Problem, SpecError


class Pages(CursorPagination):
    """Pages in the queryset's own order. Nothing is counted, so a page costs the same in a list of any length."""

    page_size = 100
    page_size_query_param = "limit"
    max_page_size = 500

    def get_ordering(self, request: Request, queryset: QuerySet, view: object) -> tuple[str, ...]:
        return tuple(map(str, queryset.query.order_by))

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any] | None:
        try:
            page: list[Any] | None = super().paginate_queryset(queryset, request, view)
        except (NotFound, ValidationError, ValueError, DataError):
            if self.cursor_query_param not in request.query_params:
                raise
            raise SpecError([Problem("cursor", "This is no cursor of this list. Follow a page's `next`.")]) from None
        heavy.defer_reading_if(lambda: len(page or ()) > Pages.page_size)
        return page


class PathCursor(CharField):
    """The path after which a page of files starts, as text that survives any URL."""

    def __init__(self) -> None:
        super().__init__(default="", help_text="From a page's `next`.")

    def to_internal_value(self, data: Any) -> str:
        try:
            return bytes.fromhex(data).decode()
        except ValueError:
            raise InvalidField("This is no cursor of this list. Follow a page's `next`.") from None


def page_of_files(request: Request, results: Any, *, has_more: bool) -> Response:
    url = request.build_absolute_uri()
    following = replace_query_param(url, "cursor", results[-1]["path"].encode().hex()) if has_more else None
    return Response({"next": following, "previous": None, "results": results})


def single_page(results: Any) -> Response:
    """For a list that is always short: the same body as a paginated list, with no further pages."""
    return Response({"next": None, "previous": None, "results": results})
