"""A pod on a dead node stays Running for ever, so its attempt is ended by the node's silence."""

from jobs import lifecycle
from jobs.attempts.step import Step
from jobs.clusters.nodes import read_node
from jobs.spec.units import format_duration
from jobs.states import Cause


def give_up_lost_nodes(step: Step) -> bool:
    """Returns whether any of the attempt's nodes is in doubt."""
    attempt, limit = step.attempt, step.cluster.node_loss_limit
    used = {replica.node for replica in step.replicas if replica.alive and replica.node}
    ready = attempt.pool.nodes.filter(name__in=used, ready=True).values_list("name", flat=True)
    in_doubt = False
    for name in sorted(used - set(ready)):
        # The cluster decides, not the row, which also goes when an admin changes the pool's selector.
        node = step.gang.api.find(f"/api/v1/nodes/{name}")
        since = read_node(node).unready_since if node else None
        if node and not since:
            continue
        in_doubt = True
        if since and step.now - since < limit:
            message = f"The node {name} is not ready. It is given up if that lasts {format_duration(limit)}."
            lifecycle.tell(attempt, "node_unready", message)
            continue
        fate = f"was not ready for {format_duration(limit)}" if node else "was removed"
        lifecycle.abandon(attempt, Cause.NODE_LOST, f"The node {name} {fate}.")
        with lifecycle.locked(attempt):
            lifecycle.cut_off_logs(attempt, name)  # no more can come of them, and the next attempt would wait
        for replica in step.replicas:
            if replica.alive and replica.node == name:
                step.gang.delete_pod(replica.pod_name, unseen=True)
    return in_doubt
