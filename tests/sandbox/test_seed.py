import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from jobs.models import Cluster, Pool, Prometheus, VolumeClaim
from portal.accounts import tokens
from portal.sandbox import seed
from quotas.models import Membership, Quota

pytestmark = pytest.mark.django_db


def facts(kubeconfig):
    kubeconfigs = {"onprem": kubeconfig, "cloud": kubeconfig}
    return {"kubeconfigs": kubeconfigs, "node": {"cpu": "2", "memory": "1024Ki"}, "labels": {"slipway/pool": "a100"}}


@pytest.fixture
def users(tmp_path):
    seed.apply(facts("first"), tmp_path / "users.json")
    return tmp_path / "users.json"


def test_the_printed_passwords_and_tokens_work(users):
    sign_ins = json.loads(users.read_text())
    assert set(sign_ins) == {"admin", "vision-user", "speech-user"}
    for name, sign_in in sign_ins.items():
        user = tokens.verify(sign_in["token"]).user
        assert (user.username, user.check_password(sign_in["password"])) == (name, True)


def test_a_later_start_refreshes_kubeconfigs_and_undoes_no_edit(users):
    before = users.read_text()
    Quota.objects.update(limit=99)
    Membership.objects.all().delete()
    Pool.objects.filter(cluster__name="cloud").delete()
    seed.apply(facts("second"), users)
    assert {cluster.kubeconfig for cluster in Cluster.objects.all()} == {"second"}
    assert {quota.limit for quota in Quota.objects.all()} == {99}
    assert (Membership.objects.count(), Pool.objects.count(), users.read_text()) == (0, 1, before)


def test_each_start_leads_the_clusters_to_its_own_prometheus(users):
    for url in ("http://127.0.0.1:1", "http://127.0.0.1:2"):
        seed.apply(facts("first") | {"prometheus": url}, users)
        assert list(Prometheus.objects.values_list("url", flat=True)) == [url] * 2


def test_a_home_does_not_mix_embedded_clusters_with_the_users_own(users):
    with pytest.raises(CommandError, match="made without --kubeconfig"):
        seed.apply({"kubeconfig_file": "/somewhere"}, users)


def test_a_portal_that_is_no_sandbox_is_not_seeded():
    with pytest.raises(CommandError, match="Only a sandbox"):
        call_command("seed_sandbox")


def test_deadlines_follow_each_starts_slowdown_from_what_the_admin_set(users, monkeypatch):
    Cluster.objects.update(start_deadline=timedelta(minutes=7))
    for factor in (15, 15, 4, 1):
        monkeypatch.setattr(seed, "SLOWDOWN", factor)
        seed.apply(facts("first"), users)
        pool = Pool.objects.get(cluster__name="cloud")
        assert pool.cluster.start_deadline == timedelta(minutes=7 * factor)
        assert pool.scale_deadline == timedelta(minutes=factor)


def test_outputs_are_read_on_the_fixed_node_before_the_cloud(users):
    claims = VolumeClaim.objects.filter(team__slug="vision").order_by("pk")
    assert [claim.cluster.name for claim in claims] == ["onprem", "cloud"]
