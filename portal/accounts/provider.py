"""Read by the settings, so it may import nothing of Django."""

from collections.abc import Mapping
from typing import Any


def providers(environment: Mapping[str, str]) -> dict[str, Any]:
    """allauth's SOCIALACCOUNT_PROVIDERS, from the SLIPWAY_OIDC_ variables."""

    def read(name: str, default: str = "") -> str:
        return environment.get(f"SLIPWAY_OIDC_{name}", "").strip() or default

    missing = [f"SLIPWAY_OIDC_{name}" for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET") if not read(name)]
    if len(missing) == 3:
        return {}
    if missing:
        raise SystemExit(f"Slipway cannot start: single sign-on also needs {' and '.join(missing)}.")
    app = {
        "provider_id": "oidc",
        "name": read("NAME", "Single sign-on"),
        "client_id": read("CLIENT_ID"),
        "secret": read("CLIENT_SECRET"),
        "settings": {
            "server_url": read("ISSUER").rstrip("/"),
            "scope": list(dict.fromkeys(["openid", *read("SCOPES", "profile email").replace(",", " ").split()])),
            "oauth_pkce_enabled": True,
        },
    }
    return {"openid_connect": {"APPS": [app]}}
