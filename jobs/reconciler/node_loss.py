"""A pod on a dead node stays Running for ever, so its attempt is abandoned once the node has been unready too long."""

from jobs import lifecycle
from jobs.kube.lost_nodes import find_node, is_lost
from jobs.kube.pods import is_unbound
from jobs.models import NodeFault
from jobs.reconciler.context import ReconcileContext
from slipway.states import Cause
from slipway.units import format_duration


def abandon_lost_nodes(context: ReconcileContext) -> bool:
    """Returns whether any of the attempt's nodes is in doubt."""
    attempt, limit = context.attempt, context.cluster.node_loss_limit
    used = {replica.node for replica in context.replicas if replica.alive and replica.node and not is_unbound(replica)}
    ready = {name for name, node in context.nodes.items() if node.ready} if used else set()
    in_doubt = False
    for name in sorted(used - ready):
        # The cluster decides, not the row, which also goes when an admin changes the pool's selector.
        node = find_node(context.objects.api, name)
        if node and not node.unready_since:
            continue
        in_doubt = True
        if not is_lost(node, limit, context.now):
            message = f"The node {name} is not ready. It is given up if that lasts {format_duration(limit)}."
            lifecycle.warn_once(attempt, "node_unready", message)
            continue
        fate = f"was not ready for {format_duration(limit)}" if node else "was removed"
        lifecycle.blame_node(attempt, name, NodeFault.Code.LOST, f"It {fate}.")
        lifecycle.abandon(attempt, Cause.NODE_LOST, f"The node {name} {fate}.")
        with lifecycle.locked(attempt):
            lifecycle.cut_off_logs(attempt, name)  # no more can come of them, and the next attempt would wait
            lifecycle.end_charges(attempt, min(context.now, (node and node.unready_since) or context.now), node=name)
        for replica in context.replicas:
            if replica.alive and replica.node == name:
                context.objects.delete_pod(replica.pod_name, force=True)
    return in_doubt
