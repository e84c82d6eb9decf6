"""Who sent a request, known from its headers alone. It decides whose turn the request takes, and grants nothing."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error
from django.http import parse_cookie

from portal.accounts import tokens


class Credentials(NamedTuple):
    token: str | None
    session_key: str | None

    @classmethod
    def of(cls, scope: dict[str, Any]) -> Self:
        def header(wanted: bytes) -> str:
            return b"; ".join(value for name, value in scope["headers"] if name == wanted).decode("latin-1")

        session_key = parse_cookie(header(b"cookie")).get(settings.SESSION_COOKIE_NAME)
        return cls(tokens.from_header(header(b"authorization")), session_key)

    def user_id(self) -> str | None:
        """All who are not known share None. Their views will tell them why."""
        with suppress(tokens.BadTokenError, Error):
            if self.token:
                return str(tokens.verify(self.token).user_id)
            return SessionStore(self.session_key).get(SESSION_KEY)
        return None
