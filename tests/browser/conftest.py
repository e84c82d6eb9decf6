from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.db import connections
from django.test import Client

from tests.browser.chromium import STILL_DESKTOP, chromium, console_errors_of
from tests.factories import make_pool, make_team, make_user
from tests.server import serving, start_a_subprocess


@pytest.fixture(scope="package")
def site(django_db_setup):
    with serving() as url:
        start_a_subprocess(url)
        yield url


@pytest.fixture(scope="module")
def browser(django_db_setup):
    # Playwright runs an event loop in this thread. Django takes that for async code, and opens another connection.
    with pytest.MonkeyPatch.context() as patch, chromium() as browser:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield browser
        connections.close_all()


@pytest.fixture
def ada(transactional_db):
    make_pool(nodes=2, price=2)
    return make_user("ada", make_team(), lead=True)


@pytest.fixture
def visit(browser, site, transactional_db):
    """Opens a page as a user. The test fails on any console error that it leaves in `page.console_errors`."""
    pages = []

    def open_page(user, url=site, **options):
        context = browser.new_context(base_url=url, **STILL_DESKTOP | options)
        if user:
            (client := Client()).force_login(user)
            session = client.cookies[settings.SESSION_COOKIE_NAME].value
            context.add_cookies([{"name": f"slipway_session{urlsplit(url).port}", "value": session, "url": url}])
        pages.append(page := context.new_page())
        page.console_errors = console_errors_of(context)
        page.on("dialog", lambda dialog: dialog.accept())
        return page

    yield open_page
    console_errors = [error for page in pages for error in page.console_errors]
    for page in pages:
        page.context.close()
    assert console_errors == []


@pytest.fixture
def page(visit, ada):
    return visit(ada)
