"""A deleted pod stays until its node confirms the removal, which a lost node never does."""

from datetime import timedelta

from django.utils import timezone

from jobs.clusters.client import Api, Object
from jobs.clusters.nodes import read_node
from jobs.clusters.pods import is_alive


def is_dead(api: Api, pod: Object, node_loss_limit: timedelta) -> bool:
    """Whether the pod may go unconfirmed: it has ended, or its node is gone or has been unready past the limit."""
    if not is_alive(pod):
        return True
    if not (name := pod["spec"].get("nodeName")):
        return False
    if not (node := api.find(f"/api/v1/nodes/{name}")):
        return True
    since = read_node(node).unready_since
    return since is not None and timezone.now() - since >= node_loss_limit
