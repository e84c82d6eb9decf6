"""Reads numbers and URLs from the environment for the settings, with errors that name the variable."""

import math
import ssl
from collections.abc import Callable, Collection
from typing import Any, TypeVar
from urllib.parse import parse_qs, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

Number = TypeVar("Number", int, float)
Parsed = TypeVar("Parsed")


class Variables(environ.Env):  # type: ignore[misc]
    """An empty number or URL counts as unset, since that is what Compose and Helm pass for one."""

    def int(self, var: str, default: Any) -> Any:
        return _number(var, self.str(var, ""), default, int, "a whole number")

    def float(self, var: str, default: Any) -> Any:
        """django-environ's own drops letters, and would read `2h` as 2 minutes."""
        return _number(var, self.str(var, ""), default, float, "a number")

    def parsed_url(self, var: str, default: str, schemes: Collection[str], parse: Callable[[str], Parsed]) -> Parsed:
        """Errors never quote the URL, which may hold a password."""
        text = self.str(var, "").strip() or default
        if not text.startswith(beginnings := tuple(f"{scheme}://" for scheme in schemes)):
            raise ImproperlyConfigured(f"{var} must start with one of: {' '.join(beginnings)}")
        try:
            return parse(text)
        except ValueError:
            advice = "Check its port, and percent-encode any @, /, ? or # in the user and the password."
            raise ImproperlyConfigured(f"{var} is not a valid URL. {advice}") from None


def _number(var: str, text: str, default: Number, kind: type[Number], words: str) -> Number:
    try:
        if math.isfinite(number := kind(text.strip() or default)):
            return number
    except ValueError:
        pass
    raise ImproperlyConfigured(f"{var} is {text!r}, and must be {words}.")


def redis_config(text: str) -> tuple[str, dict[str, Any] | None]:
    """The URL, and the options with which Celery verifies the certificate. redis-py does so by default."""
    url = urlsplit(text)
    if url.port == 0 or "@" in url.path + url.fragment:
        raise ValueError
    # Celery takes a word that it does not know for `none`.
    if set(parse_qs(url.query).get("ssl_cert_reqs", ())) - {"required", "optional", "none"}:
        raise ImproperlyConfigured("In REDIS_URL, ssl_cert_reqs must be one of: required, optional, none.")
    return text, {"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.scheme == "rediss" else None
