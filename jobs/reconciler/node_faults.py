"""Stops an attempt whose node is faulty or about to go, and puts a replica's crash down to such a node."""

from collections.abc import Iterator
from dataclasses import dataclass

from jobs import lifecycle
from jobs.health import quarantine
from jobs.health.problems import HARMFUL, REBOOTED
from jobs.kube.pods import has_vanished, is_unbound, was_rejected
from jobs.lifecycle.verdicts import shows_faulty_runtime
from jobs.models import Attempt, Node, NodeFault, Replica
from jobs.reconciler.context import ReconcileContext
from slipway.states import Cause, ReplicaState

Code = NodeFault.Code
# Rejections that follow from what the pod asks for, and that a sound node gives too.
_MISFITS = ("OutOf", "SMTAlignmentError", "TopologyAffinityError")
# Peers crash or hang on losing a replica well before its node shows why.
_EXPLAINABLE = (Cause.REPLICA_FAILED, Cause.EVICTED, Cause.HUNG)


@dataclass(frozen=True)
class Finding:
    replica: Replica
    code: NodeFault.Code
    message: str
    stops: bool = True  # otherwise it only explains a stop


def check_nodes(context: ReconcileContext) -> bool:
    """Returns whether it gave the attempt a new cause."""
    attempt = context.attempt
    if not attempt.launched_at or attempt.abandoned or attempt.cause not in ("", Cause.NOT_STARTED, *_EXPLAINABLE):
        return False
    if attempt.is_cause_final:
        return False
    # The replicas are read first: what ended one shows on its node no later than on its pod.
    placed = [r for r in context.replicas if r.node and not is_unbound(r)]
    if attempt.cause == Cause.NOT_STARTED:
        _blame_container_runtime(attempt, placed)
        return False
    nodes = context.nodes
    findings = [
        finding
        for replica in placed
        for finding in _findings(attempt, replica, nodes.get(replica.node))
        if finding.stops or attempt.cause
    ]
    if findings:
        return _blame(attempt, findings)
    # An autoscaler's pod is placed by kube-scheduler, which does not know of the quarantine.
    misplaced = next((r for r in placed if r.node in nodes and nodes[r.node].quarantined), None)
    if misplaced and not attempt.running_at and not attempt.cause:
        return lifecycle.stop(attempt, Cause.NODE_FAULT, f"The node {misplaced.node} is quarantined.")
    return False


def _findings(attempt: Attempt, replica: Replica, node: Node | None) -> Iterator[Finding]:
    # A program that is told to stop may exit 0 as well, and its replica is then STOPPED.
    if replica.state == ReplicaState.SUCCEEDED:
        return
    if node and node.rebooted_at and attempt.launched_at and node.rebooted_at > attempt.launched_at:
        yield Finding(replica, Code.REBOOTED, REBOOTED)
    if has_vanished(replica):
        yield Finding(replica, Code.REBOOTED, "It rebooted, or its container runtime lost the container.")
    if node and (problem := node.open_problem):
        # Past the cap on quarantine the job goes on: a broken detector must not stop a whole pool.
        stops = problem == Code.NOTICE or (problem in HARMFUL and node.quarantined)
        if replica.gpus or problem not in (Code.GPUS_MISSING, Code.NO_GPUS):
            yield Finding(replica, Code(problem), node.problem_message, stops)
    if was_rejected(replica):
        code = Code.MISFIT if replica.reason.startswith(_MISFITS) else Code.REJECTED
        yield Finding(replica, code, f"Its kubelet rejected a pod ({replica.reason}): {replica.message}")
    # A node that is only out of touch is waited for, up to the node-loss limit.
    if node and not node.ready and not replica.alive and replica.exit_code is None:
        yield Finding(replica, Code.LOST, "It is not ready, and its pod is gone.", stops=False)


def _blame(attempt: Attempt, findings: list[Finding]) -> bool:
    first_of_node = {finding.replica.node: finding for finding in reversed(findings)}
    for name, finding in first_of_node.items():
        lifecycle.blame_node(attempt, name, finding.code, finding.message)
        if finding.code == Code.REBOOTED:  # its logs' streams hang, and the next attempt would wait for them
            with lifecycle.locked(attempt):
                lifecycle.cut_off_logs(attempt, name)
    quarantine.review(attempt.pool.cluster_id)
    first = findings[0]
    message = f"The node {first.replica.node} could not run {first.replica.name}. {first.message}"
    if attempt.cause:
        lifecycle.revise(attempt, Cause.NODE_FAULT, message, first.replica.name)
    else:
        lifecycle.stop(attempt, Cause.NODE_FAULT, message, first.replica.name)
    return True


def _blame_container_runtime(attempt: Attempt, replicas: list[Replica]) -> None:
    """As for a driver that does not load."""
    for replica in replicas:
        if replica.name == attempt.culprit and shows_faulty_runtime(replica):
            message = f"Its container runtime could not start a container: {replica.message}"
            lifecycle.blame_node(attempt, replica.node, Code.REJECTED, message)
