import httpx
import pytest
from django.conf import settings
from django.test import Client

from portal.accounts import tokens
from tests.factories import make_pool, make_team, make_user
from tests.server import serving


class Api(Client):
    """Django's test client, with a token, under /api/v1/, sending JSON."""

    def __init__(self, user):
        super().__init__(headers={"Authorization": f"Bearer {tokens.issue(user, 'test')}"} if user else {})

    def generic(self, method, path, *args, **options):
        return super().generic(method, path if path.startswith(("/", "http")) else f"/api/v1/{path}", *args, **options)

    def post(self, path, data="", content_type="application/json", **options):
        return super().post(path, data, content_type, **options)


def errors(response, status):
    """The refusal's messages by path, once its status and shape are seen to be right."""
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/json"), response.content
    [(key, found)] = response.json().items()
    assert key == "errors"
    assert all(error.keys() == {"path", "message"} and error["message"] for error in found)
    return {error["path"]: error["message"] for error in found}


@pytest.fixture
def team(db):
    make_pool(price=2)
    return make_team()


@pytest.fixture
def user(team):
    return make_user("ada", team)


@pytest.fixture
def api(user):
    return Api(user)


@pytest.fixture(scope="package")
def web_process(django_db_setup):
    with serving(SLIPWAY_URL=settings.SLIPWAY_URL) as url:
        yield url


@pytest.fixture
def portal(web_process, transactional_db):
    return web_process


@pytest.fixture
def http(portal, user):
    headers = {"Authorization": f"Bearer {tokens.issue(user, 'test')}"}
    with httpx.Client(base_url=f"{portal}/api/v1/", headers=headers, timeout=60, trust_env=False) as client:
        yield client
