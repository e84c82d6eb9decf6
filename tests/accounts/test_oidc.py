"""Against oidc-provider-mock, a whole OpenID provider that runs on loopback."""

import socket
from contextlib import contextmanager

import httpx
import pytest
from django.contrib.auth import get_user
from django.test import Client
from django.urls import reverse
from oidc_provider_mock import run_server_in_thread

from portal.accounts.models import User
from portal.accounts.provider import providers
from tests.factories import make_team, make_user

pytestmark = pytest.mark.django_db


@contextmanager
def running_provider():
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread() as server:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        patch.setenv("no_proxy", "127.0.0.1")
        yield f"http://127.0.0.1:{server.server_port}"


def trust(settings, issuer):
    variables = {"ISSUER": f"{issuer}/", "CLIENT_ID": "slipway", "CLIENT_SECRET": "s3", "NAME": "Acme"}
    settings.SOCIALACCOUNT_PROVIDERS = providers({f"SLIPWAY_OIDC_{name}": value for name, value in variables.items()})


@pytest.fixture(scope="module")
def issuer():
    with running_provider() as url:
        yield url


@pytest.fixture(autouse=True)
def _trusted(settings, issuer):
    trust(settings, issuer)


def come_back(client, answer):
    start = client.get(reverse("openid_connect_login"), {"next": reverse("tokens")})
    return client.get(httpx.post(start.url, data=answer).headers["location"], follow=True)


def sign_in(issuer, subject="1", **claims):
    httpx.put(f"{issuer}/users/{subject}", json=claims).raise_for_status()
    client = Client()
    come_back(client, {"sub": subject})
    return get_user(client)


def teams_of(user):
    return sorted(user.memberships.values_list("team__slug", flat=True))


def test_the_sign_in_page_offers_the_provider_and_one_comes_back_to_the_page_asked_for(client):
    page = client.get(reverse("account_login"), {"next": "/accounts/tokens/"}).text
    assert "Continue with Acme" in page
    assert 'href="/accounts/oidc/?next=%2Faccounts%2Ftokens%2F"' in page
    assert come_back(client, {"sub": "new"}).redirect_chain == [(reverse("tokens"), 302)]


def test_a_first_sign_in_makes_a_plain_account_that_later_ones_find(issuer):
    user = sign_in(issuer, preferred_username="ada", email="ada@example.org")
    assert (user.username, user.email) == ("ada", "ada@example.org")
    assert not (user.is_superuser or user.has_usable_password())
    assert sign_in(issuer, preferred_username="renamed") == user


def test_teams_follow_groups_but_memberships_made_by_people_stay(issuer):
    make_team("vision", sign_in_group="ml-vision"), make_team("speech", sign_in_group="ml-speech")
    by_hand = make_team("robots", sign_in_group="ml-robots")
    make_team("ungrouped")
    user = sign_in(issuer, groups=["ml-vision", "canteen", ""])
    assert teams_of(user) == ["vision"]
    by_hand.memberships.create(user=user)
    assert teams_of(sign_in(issuer, groups="ml-speech")) == ["robots", "speech"]
    assert teams_of(sign_in(issuer)) == ["robots"]


def test_groups_that_the_provider_withholds_change_no_team_and_the_admin_is_told(issuer, client):
    def is_told():
        return "left out the groups of ada" in client.get(reverse("admin:index")).text

    make_team("vision", sign_in_group="ml-vision")
    client.force_login(make_user("root", is_superuser=True))
    sign_in(issuer, preferred_username="ada", groups=["ml-vision"])
    assert not is_told()
    overage = {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": f"{issuer}/groups"}}}
    assert teams_of(sign_in(issuer, **overage)) == ["vision"]
    assert is_told()
    assert teams_of(sign_in(issuer, _claim_names={"address": "src1"})) == []
    assert not is_told()


def test_the_groups_claim_can_have_another_name(issuer, settings):
    settings.SLIPWAY_OIDC_GROUPS_CLAIM = "roles"
    make_team(sign_in_group="ml-vision")
    assert teams_of(sign_in(issuer, roles=["ml-vision"])) == ["vision"]


@pytest.mark.parametrize(
    "claims",
    [
        {"preferred_username": "ada"},
        {"preferred_username": "ADA"},
        {"email": "ada@example.org"},
        {"email": "ada@example.org", "email_verified": False},
        {"email": "ada@example.org", "email_verified": "false"},
        {"email": "root@example.org", "email_verified": True},
    ],
)
def test_no_local_account_is_taken_over(issuer, claims):
    local = [make_user("ada"), make_user("root", is_superuser=True)]
    user = sign_in(issuer, **claims)
    assert user.is_authenticated
    assert user not in local
    assert user.username.lower() not in ("ada", "root")


def test_a_verified_address_finds_the_account_that_an_admin_made(issuer):
    ada = make_user("ada")
    assert sign_in(issuer, email="Ada@example.org", email_verified=True) == ada


def test_an_address_claimed_earlier_captures_nobody(issuer):
    first = sign_in(issuer, "1", email="ada@example.org")
    assert sign_in(issuer, "2", email="ada@example.org", email_verified=True).pk not in (first.pk, None)


def test_the_same_subject_at_another_issuer_is_another_person(issuer, settings):
    first = sign_in(issuer, "1")
    with running_provider() as other:
        trust(settings, other)
        assert sign_in(other, "1").pk not in (first.pk, None)


def test_a_deactivated_user_stays_out(issuer):
    sign_in(issuer)
    User.objects.update(is_active=False)
    assert sign_in(issuer).is_anonymous


def test_someone_from_the_provider_cannot_give_themselves_a_password(client):
    come_back(client, {"sub": "new"})
    new = {"password1": "correct horse battery", "password2": "correct horse battery"}
    assert "keeps no password" in client.post(reverse("account_change_password"), new).text
    assert not get_user(client).has_usable_password()


def test_a_refusal_or_a_stale_link_leads_back_with_a_message(client):
    assert "Acme did not sign you in" in come_back(client, {"action": "deny"}).text
    stale = client.get(reverse("openid_connect_callback"), {"code": "old", "state": "old"}, follow=True)
    assert "Acme did not sign you in" in stale.text
    assert get_user(client).is_anonymous


def test_a_provider_that_is_down_is_named_as_the_cause(client, settings):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        trust(settings, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "cannot be reached" in client.get(reverse("openid_connect_login"), follow=True).text


def test_half_a_configuration_is_refused():
    with pytest.raises(SystemExit, match="also needs SLIPWAY_OIDC_CLIENT_ID and SLIPWAY_OIDC_CLIENT_SECRET"):
        providers({"SLIPWAY_OIDC_ISSUER": "https://id.example.org"})
