"""`slipway manage bootstrap`. A stand-in gives the cluster's check; tests/helm/install.py runs the real one."""

import pytest
from django.core.management import CommandError, call_command

from jobs.clusters.check import Report
from jobs.clusters.proposals import Proposal
from jobs.models import Cluster, Pool
from portal.accounts.models import User
from portal.management.commands import bootstrap as command

SIZE = {"node_selector": {}, "node_cpu": 8000, "node_memory": 2**35, "max_nodes": 1}
PROPOSALS = [Proposal("a100", "a100", SIZE | {"node_gpus": 4}), Proposal("cpu", None, SIZE | {"node_gpus": 0})]


@pytest.fixture
def bootstrap(db, monkeypatch, settings, tmp_path):
    (tmp_path / "in-cluster").touch()
    settings.SLIPWAY_KUBECONFIG_DIR = str(tmp_path)
    monkeypatch.setattr(command, "check", lambda _: Report(proposals=PROPOSALS))

    def run(*more, password="long enough\n"):
        monkeypatch.setenv("DJANGO_SUPERUSER_PASSWORD", password)
        call_command("bootstrap", "--admin=admin", "--cluster=local", "--kubeconfig=in-cluster", "--price=2", *more)

    return run


def test_a_new_installation_gets_an_admin_and_a_cluster_of_which_only_the_gpus_are_priced(bootstrap, tmp_path):
    bootstrap("--provider=eks")
    admin, cluster = User.objects.get(), Cluster.objects.get()
    assert admin.is_superuser and admin.is_staff and admin.check_password("long enough")
    assert (cluster.provider, cluster.kubeconfig_file) == ("eks", str(tmp_path / "in-cluster"))
    assert dict(cluster.pools.values_list("name", "price")) == {"a100": 2, "cpu": None}


def test_a_second_run_undoes_no_edit_and_needs_no_password(bootstrap):
    bootstrap()
    User.objects.update(username="ada")
    Cluster.objects.update(name="basement")
    Pool.objects.filter(name="cpu").delete()
    Pool.objects.update(price=7)
    bootstrap(password="")
    assert User.objects.get(username="ada").check_password("long enough") and User.objects.count() == 1
    assert (Cluster.objects.get().name, Pool.objects.get().price) == ("basement", 7)
    Pool.objects.all().delete()
    Cluster.objects.get().delete()
    bootstrap()
    assert not Cluster.objects.exists()


def test_a_user_of_the_same_name_is_not_made_an_admin(bootstrap):
    User.objects.create_user("admin")
    with pytest.raises(CommandError, match="already exists"):
        bootstrap()
    assert not User.objects.get().is_superuser


@pytest.mark.parametrize(
    ("flags", "password", "error"),
    [
        ([], "", "holds no password"),
        ([], "password", "too common"),
        (["--email=nobody"], "long enough", "valid email"),
        (["--price=-1"], "long enough", "--price"),
        (["--cluster=No Name"], "long enough", "--cluster"),
        (["--kubeconfig=other"], "long enough", "other is no file"),
    ],
)
def test_a_mistake_is_named_and_the_next_run_completes_the_work(bootstrap, flags, password, error):
    with pytest.raises(CommandError, match=error):
        bootstrap(*flags, password=password)
    bootstrap()
    assert (User.objects.count(), Pool.objects.count()) == (1, 2)
