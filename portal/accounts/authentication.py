from django.conf import settings
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from portal.accounts import tokens
from portal.accounts.models import Token, User


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        if not (header := request.headers.get("Authorization", "").strip()):
            return None
        if not (text := tokens.from_header(header)):
            # A proxy may add Basic credentials of its own to a browser's requests.
            if settings.SESSION_COOKIE_NAME in request.COOKIES:
                return None
            raise AuthenticationFailed("Send the token as 'Authorization: Bearer <token>'.")
        try:
            token = tokens.verify(text)
        except tokens.BadTokenError as error:
            raise AuthenticationFailed(f"{error} Tokens are made at {settings.SLIPWAY_URL}/accounts/tokens/") from None
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return tokens.CHALLENGE


class TokenScheme(OpenApiAuthenticationExtension):
    """Registered by being defined. Here, only the processes that serve the API pay for loading its libraries."""

    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "Make a token at /accounts/tokens/."}
