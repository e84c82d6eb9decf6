"""What a kubeconfig says about how to reach its cluster: the address, TLS, the proxy and the credential."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubernetes import client
from kubernetes.client.rest import should_bypass_proxies
from kubernetes.config.kube_config import KubeConfigLoader

from jobs.kube import exec_plugins
from jobs.kube.errors import Unreachable
from jobs.kube.kubeconfigs import parse, read_pasted, select

_RENEW_BEFORE = timedelta(minutes=1)


class Endpoint:
    """Making one can block on an exec plugin, and asking it for `authorization` on an OIDC provider."""

    def __init__(self, kubeconfig: str, file: str) -> None:
        self._options = options = client.Configuration()
        self._expires_at: datetime | None = None
        folder = Path(file).absolute().parent
        try:
            config = parse(Path(file).read_text()) if file else read_pasted(kubeconfig)
            cluster, user = select(config)
            if plugin := user.pop("exec", None):
                credential = exec_plugins.run(plugin, cluster, folder)
                user.update(credential.user)
                self._expires_at = credential.expires_at
            self.may_block = "auth-provider" in user  # in `authorization`
            KubeConfigLoader(config, config_base_path=str(folder)).load_and_set(options)
            self._token_file = folder / user["tokenFile"] if "tokenFile" in user and "token" not in user else None
            self.url: str = options.host.rstrip("/")
            self.tls, self.proxy = _tls(options), _proxy(options)
        except Unreachable:
            raise
        except Exception as error:  # the loader lets through whatever its parsers raise
            raise Unreachable(f"The kubeconfig cannot be used: {error}") from error

    def is_expiring(self) -> bool:
        return self._expires_at is not None and self._expires_at - datetime.now(UTC) < _RENEW_BEFORE

    def authorization(self) -> dict[str, str]:
        if self._token_file:  # the kubelet replaces a pod's token before it expires, but the loader reads it only once
            try:
                return {"Authorization": f"Bearer {self._token_file.read_text().strip()}"}
            except OSError as error:
                raise Unreachable(f"The kubeconfig's token file cannot be read: {error}") from error
        return {auth["key"]: auth["value"].strip() for auth in self._options.auth_settings().values() if auth["value"]}


def _proxy(options: Any) -> str | None:
    """The kubeconfig's proxy-url, or else HTTPS_PROXY; neither if NO_PROXY names the cluster."""
    if not options.proxy or should_bypass_proxies(options.host, options.no_proxy or ""):
        return None
    if urlsplit(options.proxy).scheme not in ("http", "https"):
        raise ValueError("its proxy must be an http:// or https:// address.")
    return str(options.proxy)


class _TlsContext(ssl.SSLContext):
    """Applies tls-server-name. aiohttp has an option for that, but ignores it behind a proxy."""

    server_names: dict[str | None, str | None]

    def wrap_bio(self, *args: Any, server_hostname: Any = None, **kwargs: Any) -> ssl.SSLObject:
        kwargs["server_hostname"] = self.server_names.get(server_hostname) or server_hostname
        return super().wrap_bio(*args, **kwargs)


def _tls(options: Any) -> ssl.SSLContext:
    # Not create_default_context: from Python 3.13 it refuses older clusters' authorities, which kubectl accepts.
    context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
    context.server_names = {urlsplit(options.host).hostname: options.tls_server_name}
    if not options.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif options.ssl_ca_cert:
        context.load_verify_locations(options.ssl_ca_cert)
    else:
        context.load_default_certs()
    if options.cert_file:
        context.load_cert_chain(options.cert_file, options.key_file)
    return context
