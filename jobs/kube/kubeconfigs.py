"""What a pasted kubeconfig may hold. A mounted one is the operator's own, and may hold anything."""

from typing import Any

import yaml

# Anything else could run a program on this server, or send one of its files to the kubeconfig's author.
_ALLOWED = {
    "cluster": {"server", "certificate-authority-data", "tls-server-name", "insecure-skip-tls-verify", "extensions"},
    "user": {"token", "client-certificate-data", "client-key-data", "extensions"},
}


class BadKubeconfig(ValueError):
    pass


def parse(text: str) -> dict[str, Any]:
    """Errors never quote the text, which holds a credential."""
    try:
        config = yaml.safe_load(text.lstrip("\ufeff"))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BadKubeconfig("This is not YAML" + (f": see line {mark.line + 1}." if mark else ".")) from None
    if not isinstance(config, dict):
        raise BadKubeconfig("This is not a kubeconfig: it has no clusters, users and contexts.")
    return config


def select(config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The current context's cluster and user. Behind `kubectl proxy` there is no user."""
    context = _entry(config, "context", config.get("current-context"))
    cluster = _entry(config, "cluster", context.get("cluster"))
    return cluster, _entry(config, "user", context.get("user")) if config.get("users") or context.get("user") else {}


def read_pasted(text: str) -> dict[str, Any]:
    """The current context alone."""
    parts = dict(zip(_ALLOWED, select(parse(text)), strict=True))
    for kind, part in parts.items():
        if refused := sorted(str(key) for key, value in part.items() if value and key not in _ALLOWED[kind]):
            raise BadKubeconfig(
                f"A pasted kubeconfig cannot use {', '.join(refused)}. Put the certificate and token in it "
                "(kubectl config view --minify --flatten), or have the operator mount it as a file."
            )
    if not str(parts["cluster"].get("server")).startswith("https://"):
        raise BadKubeconfig("The cluster's server must be an https:// address.")
    if not (parts["user"].get("token") or parts["user"].get("client-key-data")):
        raise BadKubeconfig("The user has neither a token nor a client certificate.")
    entries = {kind: {key: part[key] for key in _ALLOWED[kind] if part.get(key)} for kind, part in parts.items()}
    entries["context"] = {"cluster": "pasted", "user": "pasted"}
    return {"current-context": "pasted"} | {
        f"{kind}s": [{"name": "pasted", kind: entry}] for kind, entry in entries.items()
    }


def _entry(config: dict[str, Any], kind: str, name: object) -> dict[str, Any]:
    listed = config.get(f"{kind}s")
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    matches = [entry for entry in entries if entry.get("name") == name or (not name and len(entries) == 1)]
    if not matches or not isinstance(found := matches[0].get(kind), dict):
        raise BadKubeconfig(f"This kubeconfig has no {kind} named {name}." if name else f"It selects no {kind}.")
    return found
