"""A sandbox's first teams, users and clusters. Later starts refresh the credentials, and leave the rest alone."""

import json
import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.core.management import CommandError, call_command
from django.db import transaction
from django.db.models import F
from kubernetes.utils import parse_quantity

from jobs.models import Cluster, Pool, Prometheus, Volume, VolumeClaim, VolumeGrant
from portal.accounts import tokens
from portal.accounts.models import User
from portal.sandbox.files import write_private
from portal.sandbox.home import TEAMS
from quotas.models import GpuType, Membership, Quota, Team
from slipway.slowdown import SLOWDOWN
from slipway.states import Scaler

_OWN = "own"
_LIMITS = {"start_deadline": timedelta(minutes=3), "node_loss_limit": timedelta(seconds=30)}
_STAND_IN = (
    "These GPUs are simulated. A stand-in reports figures that follow each replica's own: one busy core shows as 100%, "
    "and its memory as GPU memory."
)
_MINUTE = timedelta(minutes=1)
_POOLS: dict[str, dict[str, Any]] = {
    "onprem": {"scaler": Scaler.FIXED.value, "price": 1, "max_nodes": 1},
    "cloud": {
        "scaler": Scaler.CLUSTER_API.value,
        "price": 3,
        "max_nodes": 3,
        "machine_deployment": "machines/a100",
        "idle_time": _MINUTE,
        "scale_deadline": _MINUTE,
        "back_off": _MINUTE,
    },
}


def apply(seed_data: dict[str, Any], users_file: Path) -> None:
    """`seed_data` holds either `kubeconfig_file`, or the embedded clusters' `kubeconfigs`, `node` and `labels`.

    With `prometheus`, that is the URL at which both clusters' figures are.
    """
    own_file = seed_data.get("kubeconfig_file")
    with transaction.atomic():
        if not User.objects.exists():
            _add_teams()
            if own_file:
                Cluster.objects.create(name=_OWN)
            else:
                _add_clusters(seed_data["node"], seed_data["labels"])
            write_private(users_file, json.dumps(_add_users()))  # before the commit, so no password is ever lost
        elif bool(own_file) != Cluster.objects.filter(name=_OWN).exclude(kubeconfig_file="").exists():
            raise CommandError(
                f"This sandbox was made {'without' if own_file else 'with'} --kubeconfig. "
                "Start it that way, or set SLIPWAY_HOME to another folder."
            )
        if own_file:
            Cluster.objects.filter(name=_OWN).update(kubeconfig_file=own_file)
        for name, kubeconfig in seed_data.get("kubeconfigs", {}).items():
            Cluster.objects.filter(name=name).update(kubeconfig=kubeconfig)
        if url := seed_data.get("prometheus"):
            for cluster in Cluster.objects.filter(name__in=_POOLS):
                Prometheus.objects.update_or_create(cluster=cluster, defaults={"url": url, "note": _STAND_IN})
    _stretch_deadlines(users_file.with_name("slowdown"))
    if own_file and not Pool.objects.filter(cluster__name=_OWN).exists():
        call_command("check_cluster", _OWN, "--add-pools", "--price=0")
        for gpu_type in GpuType.objects.filter(pools__cluster__name=_OWN):
            _add_quotas(gpu_type)


def _stretch_deadlines(record: Path) -> None:
    """These are stored, and an admin may have changed them. `record` holds the factor that they already have."""
    change = SLOWDOWN / (int(record.read_text()) if record.exists() else 1)
    if change != 1:
        fields = ("start_deadline", "node_loss_limit", "sample_interval")
        Cluster.objects.update(**{field: F(field) * change for field in fields})
        Pool.objects.update(scale_deadline=F("scale_deadline") * change)
        write_private(record, str(SLOWDOWN))


@transaction.atomic
def add_outputs_volume(description: str) -> None:
    """For the claim `outputs`, which the seeded teams must have on the seeded clusters."""
    volume = Volume.objects.create(name="outputs", description=description)
    for team in Team.objects.filter(slug__in=TEAMS):
        VolumeGrant.objects.create(volume=volume, team=team, for_outputs=True)
        # Outputs are read through the first claim, and a reader would keep a node of the cloud from being removed.
        for cluster in Cluster.objects.filter(name__in=[_OWN, *_POOLS]).order_by("pk"):
            VolumeClaim.objects.create(volume=volume, cluster=cluster, team=team, claim_name="outputs")


def _add_teams() -> None:
    for slug in TEAMS:
        Team.objects.create(slug=slug, name=slug.title())
    _add_quotas(GpuType.objects.create(name="a100"))


def _add_quotas(gpu_type: GpuType) -> None:
    for team in Team.objects.filter(slug__in=TEAMS):
        Quota.objects.get_or_create(team=team, gpu_type=gpu_type, defaults={"guarantee": 8, "limit": 12})


def _add_users() -> dict[str, dict[str, str]]:
    users = [User.objects.create_superuser("admin")]
    for team in Team.objects.all():
        users.append(User.objects.create_user(f"{team.slug}-user"))
        Membership.objects.create(team=team, user=users[-1], is_lead=True)
    sign_ins = {}
    for user in users:
        password = secrets.token_hex(8)
        user.set_password(password)
        user.save()
        sign_ins[user.username] = {"password": password, "token": tokens.issue(user, "sandbox")}
    return sign_ins


def _add_clusters(node: dict[str, str], labels: dict[str, str]) -> None:
    node_size = {
        "node_cpu": int(parse_quantity(node["cpu"]) * 1000),
        "node_memory": int(parse_quantity(node["memory"])),
    }
    for name, scaling in _POOLS.items():
        cluster = Cluster.objects.create(name=name, sample_interval=timedelta(seconds=15), **_LIMITS)
        cluster.pools.create(name="a100", gpu_type_id="a100", node_gpus=4, node_selector=labels, **node_size, **scaling)
    add_outputs_volume("A folder of this machine, shared by both clusters.")
