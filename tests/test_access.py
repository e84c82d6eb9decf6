"""Every route, method and admin action, as six people. tests/access/table.py says what each must get."""

import socket
from dataclasses import replace
from itertools import product
from urllib.parse import urlsplit

import pytest
from django.contrib import admin
from django.core.management import call_command
from django.db import connection, connections, transaction
from django.test import Client, RequestFactory
from django.urls import URLResolver, get_resolver, resolve
from django.utils import timezone
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from jobs.storage import output_archive, output_content, output_listing
from portal.sandbox import services
from tests.access.dataset import CREDENTIAL, PERSONAL, PLANTED, Dataset
from tests.access.table import PEOPLE, ROWS, Row
from tests.admin.pages import admin_models
from tests.server import serving

pytestmark = pytest.mark.django_db

METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}


@pytest.fixture(scope="module")
def refusing_port():
    with socket.socket() as deaf:  # bound and not listening
        deaf.bind(("127.0.0.1", 0))
        yield deaf.getsockname()[1]


@pytest.fixture(scope="module")
def dataset(django_db_setup, django_db_blocker, refusing_port):
    """Committed, since streams read through connections of their own."""
    with django_db_blocker.unblock():
        try:
            yield Dataset(refusing_port)
        finally:
            call_command("flush", interactive=False)


@pytest.fixture(autouse=True)
def stand_in_for_the_output_volume(monkeypatch):
    def pieces(*_, **__):
        yield PLANTED.encode()

    monkeypatch.setattr(output_listing, "walk", lambda *_: [output_listing.Output(PLANTED, 1, timezone.now())])
    monkeypatch.setattr(output_content, "read", lambda *_: output_content.Content("1", 1, 0, 1, pieces()))
    monkeypatch.setattr(output_archive, "pack", pieces)


def undone(dataset, row, who, **how):
    with transaction.atomic():
        answer = dataset.ask(row, who, **how)
        transaction.set_rollback(True)
    return answer


def cell_of(answer, expected):
    return answer.status + "*" * bool(answer.writes) + "+" * ("+" in expected and PLANTED in answer.text)


def takes_token(row):
    return row.address.startswith(("/api/", "/metrics"))


def route_of(dataset, row):
    return resolve(urlsplit(dataset.address(row)).path).route


def routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).removeprefix("^")
        yield from routes(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else [route]


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_each_person_gets_what_the_table_says(dataset, row):
    asked = f"{dataset.address(row)} {dataset.body(row)}"
    # The API takes a browser's session as well as a token.
    for by_token in (True, False) if row.address.startswith("/api/v1/") else (takes_token(row),):
        answers = {who: undone(dataset, row, who, by_token=by_token) for who in PEOPLE}
        expected = dict(zip(PEOPLE, row.cells, strict=True))
        assert {who: cell_of(answers[who], expected[who]) for who in PEOPLE} == expected
        for who, answer in answers.items():
            hidden = [CREDENTIAL, *dataset.tokens.values(), *[PERSONAL] * (who != "owner")]
            if who in ("anonymous", "outsider"):
                hidden += ["vision-", *(name for name in dataset.private if name not in asked)]
            assert [name for name in hidden if name in answer.text] == [], who


def test_each_person_gets_the_same_from_a_websockets_handshake(dataset):
    """A plain GET gets 426 where the real web process accepts a handshake."""

    def status_of(url, headers):
        try:
            with connect(url, additional_headers=headers, proxy=None, open_timeout=60):
                return "426"
        except InvalidStatus as refusal:
            return str(refusal.response.status_code)

    rows = [row for row in ROWS if "426" in row.cells]
    assert rows
    with serving() as site:
        cookie = f"slipway_session{urlsplit(site).port}"
        by_token = {who: {"Authorization": f"Bearer {token}"} for who, token in dataset.tokens.items()}
        by_session = {who: {"Cookie": f"{cookie}={key}", "Origin": site} for who, key in dataset.sessions.items()}
        for row, headers in product(rows, (by_token, by_session)):
            url = site.replace("http", "ws") + dataset.address(row)
            assert [status_of(url, headers.get(who)) for who in PEOPLE] == list(row.cells), row


def test_the_table_has_every_route(dataset):
    assert {route_of(dataset, row) for row in ROWS} == set(routes(get_resolver().url_patterns))


def test_the_table_has_every_admin_action(dataset):
    request = RequestFactory().get("/admin/")
    request.user = dataset.users["admin"]
    offered = {
        (f"/admin/{model._meta.app_label}/{model._meta.model_name}/", action)
        for model in admin_models()
        for action in admin.site.get_model_admin(model).get_actions(request)
    }
    assert {(row.address, row.action) for row in ROWS if row.action} == offered


def test_the_table_has_every_method(dataset):
    listed = {}
    for row in ROWS:
        listed.setdefault(route_of(dataset, row), {}).setdefault(row.method, row)
    served = []
    for route, rows in listed.items():
        # Django's forms take any method for a GET or a POST.
        lenient = route.startswith(("admin/", "accounts/login/", "accounts/logout/", "accounts/password/"))
        for method in ({"GET", "POST"} if lenient else METHODS) - rows.keys():
            row = replace(next(iter(rows.values())), method=method)
            if undone(dataset, row, "admin").status != ("404" if row.address == "/api/nowhere/" else "405"):
                served.append(str(row))
    assert served == []


def test_a_browser_that_opens_a_forms_address_gets_a_page(dataset):
    (browser := Client(headers={"Accept": "text/html"})).force_login(dataset.users["admin"])
    posts = {
        dataset.address(row)
        for row in ROWS
        if row.method == "POST" and not row.address.startswith(("/api/", "/admin/"))
    }
    assert {address for address in posts if browser.get(address, follow=True).status_code != 200} == set()
    assert browser.get("/teams/vision/members/", follow=True).redirect_chain == [("/teams/vision/", 302)]


def test_no_session_changes_anything_without_a_csrf_token(dataset):
    strict = Client(enforce_csrf_checks=True)
    for row in ROWS:
        if changers := [who for who, cell in zip(PEOPLE, row.cells, strict=True) if "*" in cell]:
            answer = undone(dataset, row, changers[-1], client=strict)
            assert (answer.status, answer.writes) == ("403", []), row


def test_with_redis_down_an_owner_gets_the_same_answers(
    dataset, settings, tmp_path, caplog, django_capture_on_commit_callbacks
):
    with services.redis(tmp_path) as url:
        settings.REDIS_URL = url
        assert undone(dataset, Row("GET", "/api/v1/me/", ()), "owner").status == "200"
    for row in ROWS:
        if not row.address.startswith(("/admin/", "/api/schema/")):
            with transaction.atomic():
                with django_capture_on_commit_callbacks(execute=True):
                    answer = dataset.ask(row, "owner", by_token=takes_token(row))
                transaction.set_rollback(True)
            expected = row.cells[PEOPLE.index("owner")]
            assert cell_of(answer, expected) == expected, row
    assert "Redis does not answer" in caplog.text


@pytest.fixture
def without_postgresql(dataset, refusing_port):
    alive, dead = connections["default"], connection.copy()
    dead.settings_dict["PORT"] = refusing_port
    connections["default"] = dead
    yield
    connections["default"] = alive


def test_with_postgresql_down_every_route_says_so(dataset, without_postgresql):
    # The schema and the client need no database, and with no provider the two routes for one are unknown pages.
    rows = [row for row in ROWS if not row.address.startswith(("/api/schema/", "/client/", "/accounts/oidc/"))]
    answers = {str(row): dataset.ask(row, "admin", by_token=takes_token(row)) for row in rows}
    others = {name: a.status for name, a in answers.items() if a.status != "503" or "database" not in a.text}
    assert others == {"GET /livez": "200", "GET /api/docs/": "200", "GET /api/nowhere/": "404"}


def test_with_postgresql_down_an_unknown_page_is_no_crash(dataset, without_postgresql):
    assert dataset.ask(Row("GET", "/nowhere/", ()), "admin").status in ("404", "503")
