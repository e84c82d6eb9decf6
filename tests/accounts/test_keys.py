import os
import secrets
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from jobs.models import Cluster, Secret
from portal.accounts.secret_key import checked
from tests.factories import make_cluster, make_team
from tests.server import own_services

OLD, NEW = "0123456789abcdef" * 4, "fedcba9876543210" * 4


def manage(*args, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SLIPWAY_")}
    environment = {**inherited, "DJANGO_SETTINGS_MODULE": "portal.settings", **variables}
    return subprocess.run([sys.executable, "-m", "django", *args], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("key", "fault"),
    [
        (" ", "is not set"),
        ("abcdef123", "has 9 characters, and needs 50"),
        ("x" * 64, "is a placeholder"),
        (f"django-insecure-{NEW}", "is a placeholder"),
        (f"CHANGE_ME_{NEW}", "is a placeholder"),
        (f"{OLD},{NEW}", "has a comma"),
    ],
)
def test_a_weak_key_is_refused_with_its_fault(key, fault):
    with pytest.raises(SystemExit, match=fault):
        checked(key)


def test_a_key_from_a_file_is_the_same_key():
    assert checked(f"{NEW}\r\n") == NEW


def test_nothing_starts_without_a_key():
    result = manage("check")
    assert result.returncode == 1
    assert result.stderr.startswith("Slipway cannot start: SLIPWAY_SECRET_KEY is not set.")


def test_the_deployment_check_is_clean_behind_https():
    variables = {"SLIPWAY_SECRET_KEY": NEW, "SLIPWAY_URL": "https://slipway.example.org"}
    result = manage("check", "--deploy", "--fail-level", "WARNING", **variables)
    assert result.returncode == 0, result.stderr


@pytest.mark.django_db(transaction=True)
def test_after_rotation_the_old_key_is_not_needed(settings):
    settings.SECRET_KEY = OLD
    make_cluster("cloud", kubeconfig="kind: Config"), make_cluster("onprem")
    Secret.objects.create(team=make_team(), name="KEY", value="hunter2")
    keys = {"SLIPWAY_SECRET_KEY": NEW, "SLIPWAY_OLD_SECRET_KEYS": f"{secrets.token_hex(32)}, {OLD}\n"}
    result = manage("rotate_keys", **own_services(), **keys)
    assert result.stdout == "Values encrypted with the current key: 2.\n", result.stderr
    settings.SECRET_KEY = NEW
    assert [cluster.kubeconfig for cluster in Cluster.objects.all()] == ["kind: Config", ""]
    assert Secret.objects.get().value == "hunter2"


@pytest.mark.django_db
def test_a_value_that_no_key_opens_is_named_and_kept(settings):
    settings.SECRET_KEY = OLD
    make_cluster("cloud", kubeconfig="kind: Config")
    settings.SECRET_KEY = NEW
    with pytest.raises(CommandError, match=r"the kubeconfig of cluster cloud .*\nAdd the key"):
        call_command("rotate_keys")
    settings.SECRET_KEY = OLD
    assert Cluster.objects.get().kubeconfig == "kind: Config"
