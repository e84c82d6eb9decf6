"""Each kind of kubeconfig, over real TLS to a stand-in for the API server."""

import base64
import json
import sys
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import pytest

from jobs.kube import exec_plugins
from jobs.kube.client import Api, Unreachable
from portal.sandbox import pki
from tests.jobs.kube.stand_in import (
    Failure,
    api_server,
    exited,
    mounted,
    proxy,
    read_log,
    run_in_pod,
    scripted_api,
    serving,
)

EXEC_VERSION = "client.authentication.k8s.io/v1"


@pytest.fixture
def server(tmp_path):
    """Its certificate is for 127.0.0.1, and its answers fit `use_every_way`."""
    pki.write(tmp_path)
    with serving(api_server(cycle([[1], [2], [3], [b"\1" + b"4", exited()]]), tmp_path)) as (port, requests):
        yield port, requests


def use_every_way(api):
    assert api.get("/version") == 1
    assert list(api.lines("/things", 10, watch="true")) == [b"2"]
    assert read_log(api) == b"3\n"
    assert run_in_pod(api, "true") == b"4"


def cluster(port, **more):
    return {"server": f"https://127.0.0.1:{port}", "certificate-authority": "ca.pem"} | more


def data(file):
    return base64.b64encode(file.read_bytes()).decode()


def plugin(folder, **status):
    """An exec plugin. `{run}` in its answer counts its runs."""
    answer = json.dumps({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status})
    code = "import sys; f = open(sys.argv[1], 'a'); f.write('.'); print(sys.argv[2].replace('{run}', str(f.tell())))"
    arguments = ["-c", code, str(folder / "runs"), answer]
    return {"exec": {"apiVersion": EXEC_VERSION, "command": sys.executable, "args": arguments}}


def test_a_pasted_token_and_authority_reach_a_server_under_a_path(tmp_path, server):
    port, requests = server
    place = {"server": f"https://127.0.0.1:{port}/k8s/c-1/", "certificate-authority-data": data(tmp_path / "ca.pem")}
    use_every_way(Api(Path(mounted(tmp_path, place)).read_text()))
    assert {request.headers["Authorization"] for request in requests} == {"Bearer s3cret"}
    assert requests[0].path == "/k8s/c-1/version"


@pytest.mark.parametrize("source", ["data", "files", "plugin"])
def test_a_client_certificate_is_presented(tmp_path, server, source):
    (port, requests), both = server, tmp_path / "admin.pem"
    user = {
        "data": {"client-certificate-data": data(both), "client-key-data": data(both)},
        "files": {"client-certificate": "admin.pem", "client-key": "admin.pem"},
        "plugin": plugin(tmp_path, clientCertificateData=both.read_text(), clientKeyData=both.read_text()),
    }[source]
    use_every_way(Api(file=mounted(tmp_path, cluster(port), user)))
    assert all("admin" in str(request.client["subject"]) for request in requests)


def test_a_connection_made_with_one_credential_is_not_lent_to_another(tmp_path, server):
    port, requests = server
    for user in ({"client-certificate": "admin.pem", "client-key": "admin.pem"}, {"token": "other"}):
        Api(file=mounted(tmp_path, cluster(port), user)).get("/version")
    assert [bool(request.client) for request in requests] == [True, False]


@pytest.mark.parametrize(("expiry", "tokens"), [("2001-01-01T00:00:00Z", 4), ("2999-01-01T00:00:00Z", 1)])
def test_an_exec_plugin_runs_again_only_once_its_token_expires(tmp_path, server, expiry, tokens):
    port, requests = server
    user = plugin(tmp_path, token="token-{run}", expirationTimestamp=expiry)
    use_every_way(Api(file=mounted(tmp_path, cluster(port), user)))
    assert len({request.headers["Authorization"] for request in requests}) == tokens


@pytest.mark.parametrize(
    ("script", "mode", "cause"),
    [
        (None, 0, "is not installed where Slipway runs"),
        ("true", 0o644, "cannot be run: Permission denied"),
        ("echo s3cret; echo No AWS credentials >&2; exit 3", 0o755, "ended with exit code 3. No AWS credentials"),
        ("echo s3cret", 0o755, "printed no ExecCredential"),
        ("""echo '{"status": {"clientKeyData": "s3cret"}}'""", 0o755, "printed no ExecCredential"),
    ],
)
def test_an_exec_plugin_that_gives_no_credential_is_named(tmp_path, server, script, mode, cause):
    (port, requests), program = server, tmp_path / "get-token"
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(mode)
    user = {"exec": {"apiVersion": EXEC_VERSION, "command": "./get-token"}}
    with pytest.raises(Unreachable, match=f"exec plugin ./get-token {cause}") as raised:
        Api(file=mounted(tmp_path, cluster(port), user)).get("/version")
    assert "s3cret" not in str(raised.value) and not requests


def test_an_exec_plugin_that_fails_to_renew_its_token_is_named_until_it_works_again(tmp_path, server):
    user = plugin(tmp_path, token="token", expirationTimestamp="2001-01-01T00:00:00Z")
    api, runs = Api(file=mounted(tmp_path, cluster(server[0]), user)), tmp_path / "runs"
    runs.unlink(), runs.mkdir()
    with pytest.raises(Unreachable, match=r"(?s)exec plugin .*Is a directory"):
        api.get("/version")
    runs.rmdir()
    assert api.get("/version") == 1


def test_an_exec_plugin_that_waits_for_a_sign_in_is_ended(tmp_path):
    with pytest.raises(Unreachable, match="exec plugin sleep did not answer"):
        exec_plugins.run({"apiVersion": EXEC_VERSION, "command": "sleep", "args": ["600"]}, {}, tmp_path, timeout=0.1)


def test_an_exec_plugin_gets_its_variables_and_the_cluster_that_it_asks_for(tmp_path):
    script = """printf %s "$KUBERNETES_EXEC_INFO" >asked; printf '{"status": {"token": "%s"}}' "$PROFILE" """
    given = {"apiVersion": EXEC_VERSION, "command": "sh", "args": ["-c", script], "provideClusterInfo": True}
    place = {"server": "https://a", "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": 7}]}
    credential = exec_plugins.run(given | {"env": [{"name": "PROFILE", "value": "ml"}]}, place, tmp_path)
    assert credential.user == {"token": "ml"}
    asked = json.loads((tmp_path / "asked").read_text())
    assert asked["spec"] == {"interactive": False, "cluster": {"server": "https://a", "config": 7}}


def test_a_rotated_token_file_is_used_before_the_old_token_is_ever_refused(tmp_path):
    (token := tmp_path / "token").write_text("old\n")
    with scripted_api(tmp_path, [1], [1], user={"tokenFile": "token"}) as (api, requests):
        api.get("/version")
        token.write_text("new\n")
        api.get("/version")
        token.unlink()
        with pytest.raises(Unreachable, match="token file cannot be read"):
            api.get("/version")
    assert [request.headers["Authorization"] for request in requests] == ["Bearer old", "Bearer new"]


def test_a_mounted_kubeconfig_is_read_again_once_its_token_is_refused(tmp_path):
    with scripted_api(tmp_path, Failure(401), [1], user={"token": "stale"}) as (api, requests):
        (file,) = (path for path in tmp_path.iterdir() if "stale" in path.read_text())
        file.write_text(file.read_text().replace("stale", "new"))
        with pytest.raises(Unreachable, match="credential"):
            api.get("/version")
        api.get("/version")
    assert [request.headers["Authorization"] for request in requests] == ["Bearer stale", "Bearer new"]


def test_a_server_of_another_authority_gets_no_request_until_the_mounted_file_trusts_it(tmp_path, server):
    port, requests = server
    (other := tmp_path / "other").mkdir()
    pki.write(other)
    api = Api(file=mounted(other, cluster(port)))
    with pytest.raises(Unreachable, match="certificate verify failed"):
        api.get("/version")
    assert not requests
    (other / "ca.pem").write_bytes((tmp_path / "ca.pem").read_bytes())
    use_every_way(api)


def test_verification_is_skipped_only_on_request(tmp_path, server):
    place = {"server": f"https://127.0.0.1:{server[0]}"}
    with pytest.raises(Unreachable, match="certificate verify failed"):
        Api(file=mounted(tmp_path, place)).get("/version")
    use_every_way(Api(file=mounted(tmp_path, place | {"insecure-skip-tls-verify": True})))


@pytest.mark.parametrize("proxied", [False, True])
def test_the_certificate_is_checked_against_tls_server_name(tmp_path, server, proxied):
    port, _ = server
    with serving(proxy(port)) as (address, _):
        route = {"proxy-url": f"http://{address}"} if proxied else {}
        with pytest.raises(Unreachable, match="mismatch"):
            Api(file=mounted(tmp_path, cluster(port, **route, **{"tls-server-name": "another"}))).get("/version")
        named = {"server": f"https://localhost:{port}", "tls-server-name": "127.0.0.1"}
        use_every_way(Api(file=mounted(tmp_path, cluster(port, **route, **named))))


@contextmanager
def behind_a_proxy(tmp_path, port, monkeypatch, source):
    with serving(proxy(port)) as (address, tunnels):
        url = f"http://ada:pw@{address}"
        if source != "proxy-url":
            monkeypatch.setenv(source, url)
        yield Api(file=mounted(tmp_path, cluster(port, **({source: url} if source == "proxy-url" else {})))), tunnels


@pytest.mark.parametrize("source", ["HTTPS_PROXY", "proxy-url"])
@pytest.mark.parametrize(("no_proxy", "proxied"), [("other", True), ("a, 127.0.0.1", False), ("127.0.0.0/8", False)])
def test_calls_watches_logs_and_exec_follow_one_proxy_rule(tmp_path, server, monkeypatch, source, no_proxy, proxied):
    port, requests = server
    monkeypatch.setenv("NO_PROXY", no_proxy)
    with behind_a_proxy(tmp_path, port, monkeypatch, source) as (api, tunnels):
        use_every_way(api)
    assert len(tunnels) == (len({request.peer for request in requests}) if proxied else 0)
    assert all("Basic YWRhOnB3" in tunnel and "s3cret" not in tunnel for tunnel in tunnels)


def test_a_proxy_that_refuses_is_reported_without_its_password(tmp_path, server):
    with serving(api_server([Failure(407)])) as (port, _):
        api = Api(file=mounted(tmp_path, cluster(server[0], **{"proxy-url": f"http://ada:hunter2@127.0.0.1:{port}"})))
        with pytest.raises(Unreachable, match="407") as raised:
            api.get("/version")
    assert "hunter2" not in str(raised.value)


def test_a_socks_proxy_is_refused_by_name(tmp_path, server):
    with pytest.raises(Unreachable, match="proxy must be an http"):
        Api(file=mounted(tmp_path, cluster(server[0], **{"proxy-url": f"socks5://127.0.0.1:{server[0]}"}))).get("/")
