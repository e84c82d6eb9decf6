"""Faults that strike one job's pods, logs or outputs."""

import hashlib
import json
import secrets
from contextlib import ExitStack, contextmanager
from itertools import pairwise

import httpx
import pytest

from jobs.logs.cursor import GAP
from tests.e2e.admin import sql
from tests.e2e.jobs import UNTIL_FINISHED, workers
from tests.e2e.policies import require_mutating_policies
from tests.e2e.waiting import wait_for

pytestmark = pytest.mark.alongside

ADMISSION = "admissionregistration.k8s.io"
GATE = "example.com/held"


@pytest.fixture
def mutate(sandbox):
    """Has the API server patch pods as they are made. Returns the `env` by which a job asks for that."""
    require_mutating_policies(sandbox)
    stack = ExitStack()

    def made(mark):
        container = {"name": "main", "image": "none", "env": [{"name": "MARK", "value": mark}]}
        probe = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": mark}, "spec": {"containers": [container]}}
        options = ("--namespace=default", "--dry-run=server", "--output=jsonpath={.spec}", "--filename=-")
        return sandbox.kubectl("onprem", "create", *options, input=probe)

    def differs_from(spec, mark):
        try:
            return len(made(mark)) != len(spec)  # names of volumes are random
        except AssertionError as refusal:
            return "is invalid" in str(refusal)

    def mutate(path, value, or_named=None):
        mark = f"test-{secrets.token_hex(4)}"
        is_marked = f"object.spec.containers[0].?env.orValue([]).exists(e, e.?value.orValue('') == '{mark}')"
        matches = f"{is_marked} || object.metadata.?name.orValue('').startsWith('{or_named or mark}')"
        patch = f"[JSONPatch{{op: 'add', path: '{path}', value: {value}}}]"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        policy = {
            "matchConstraints": {"resourceRules": [rule]},
            "matchConditions": [{"name": "marked", "expression": matches}],
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        }
        specs = {"MutatingAdmissionPolicy": policy, "MutatingAdmissionPolicyBinding": {"policyName": mark}}
        header = {"apiVersion": f"{ADMISSION}/v1beta1", "metadata": {"name": mark}}
        items = [header | {"kind": kind, "spec": spec} for kind, spec in specs.items()]
        both, before = {"apiVersion": "v1", "kind": "List", "items": items}, wait_for(lambda: made(mark))
        sandbox.kubectl("onprem", "create", "--filename=-", input=both)
        stack.callback(sandbox.kubectl, "onprem", "delete", "--filename=-", input=both)
        wait_for(lambda: differs_from(before, mark), 20)
        return {"MARK": mark}

    with stack:
        yield mutate


@contextmanager
def unfollowed(sandbox, job, index):
    """Stands in for a broken stream, of one log alone. tests/faults kills the watcher and cuts its connections."""
    update = """UPDATE jobs_replica SET log_open = %s
        WHERE index = %s AND attempt_id IN (SELECT id FROM jobs_attempt WHERE job_id = %s)"""
    sql(sandbox, update, False, index, job.id)
    yield
    sql(sandbox, update, True, index, job.id)


def test_the_training_container_decides_though_an_injected_sidecar_runs_on(sandbox, submit, mutate):
    command = json.dumps(["sh", "-c", 'trap "" TERM; echo proxying; while true; do sleep 0.2; done'])
    sidecar = f"Object.spec.containers{{name: 'proxy', image: '{sandbox.busybox_image}', command: {command}}}"
    job = submit(env=mutate("/spec/containers/0", sidecar))
    job.prints("started")
    wait_for(lambda: job.kubectl("logs", "--container=proxy"))
    job.finish()
    (replica,) = job.reach("succeeded", 25)["attempts"][0]["replicas"]  # within the grace period of 30 s
    assert (replica["state"], replica["exit_code"]) == ("succeeded", 0)
    assert job.log() == "started\n"
    assert job.objects() == []


def test_outputs_download_though_a_sidecar_is_injected_into_the_helper_pod(sandbox, submit, mutate):
    job = submit('echo kept > "$SLIPWAY_OUTPUT_DIR/a; b+c&d"', outputs=True)
    job.reach("succeeded")
    sidecar = f"Object.spec.containers{{name: 'proxy', image: '{sandbox.busybox_image}', command: ['sleep', '60']}}"
    mutate("/spec/containers/0", sidecar, or_named=f"{job.id}-outputs")
    response = sandbox.api().get(f"jobs/{job.id}/outputs/a; b+c&d")
    assert (response.status_code, response.text) == (200, "kept\n")


def test_a_replica_starts_only_once_its_peer_is_let_go_and_then_finds_it(submit, mutate):
    """The peer waits behind another owner's gate, which Slipway must name and leave in place."""
    held = mutate("/spec/schedulingGates", f"[{{'name': '{GATE}'}}]")
    call = """peer=$(echo "$TF_CONFIG" | sed -E 's/.*"ps": ?\\["([^"]+)".*/\\1/')
        until wget -qO- "$peer/hostname"; do sleep 0.2; done"""
    job = submit(call, {"worker": {}, "ps": {"command": "httpd -f -p 2222 -h /etc", "env": held}})
    wait_for(lambda: job["attempts"], 30, until=lambda attempts: "WaitingForGang" in str(attempts))
    assert job.reason_says(GATE, 30)["state"] == "starting"
    assert "podIP" not in job.pod("ps")["status"] and job.log() == ""
    job.kubectl("patch", "--type=merge", '--patch={"spec": {"schedulingGates": null}}', role="ps")
    job.reach("succeeded", 30)
    assert job.log(replica="worker-0").endswith("-ps-0\n")
    assert job.outcomes() == ["completed"]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("hostIPC", "true", 'violates PodSecurity "baseline'), ("activeDeadlineSeconds", "-1", "is invalid")],
    ids=["403", "422"],
)
def test_a_gang_waits_whole_if_the_cluster_refuses_one_role(submit, mutate, field, value, words):
    job = submit(roles=workers() | {"ps": {"env": mutate(f"/spec/{field}", value)}})
    shown = job.wait_as("refused")
    assert words in shown["reason"]["message"]
    assert job.objects() == [] and job.log() == ""


def test_a_job_that_writes_past_its_storage_limit_fails_once_even_if_it_exits_with_0(submit, mutate):
    limits = {
        143: mutate("/spec/containers/0/resources/limits", "{'ephemeral-storage': '1Mi'}"),
        0: mutate("/spec/volumes/2/emptyDir/sizeLimit", "'1Mi'"),  # of the outputs
    }
    fill = "head -c 4000000 /dev/zero > $SLIPWAY_OUTPUT_DIR/a; while true; do sleep 1; done"
    # Both at once, since a kubelet measures storage only once a minute.
    for job in [submit(f'trap "exit {code}" TERM; {fill}', env=env) for code, env in limits.items()]:
        failure = job.reach("failed", 240)["failure"]
        assert job.outcomes() == ["replica_failed"]
        assert "wrote past its storage limit" in failure["message"] and "volume" in failure["diagnosis"]["advice"]


def test_a_drained_replica_that_saves_and_exits_0_is_requeued_with_its_gang(sandbox, submit):
    saving = 'trap "echo saved; exit 0" TERM; echo started; while true; do sleep 0.2; done'
    job = submit(saving, workers(2))
    wait_for(job.log, until=lambda log: log.count("started") == 2)
    pod = job.pod(index=1)["metadata"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}}
    address = f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}/eviction"
    sandbox.kubectl("onprem", "create", f"--raw={address}", "--filename=-", input=eviction)
    first = wait_for(job.show, until=lambda shown: shown["attempts"][0]["ended_at"])["attempts"][0]
    assert first["outcome"] == "evicted"
    assert ("stopping", "queued") in pairwise(event["state"] for event in job.events())
    assert first["message"].startswith("The cluster took worker-1 away (EvictionByEvictionAPI")
    assert [replica["exit_code"] for replica in first["replicas"]] == [0, 0]
    assert job.log(attempt=1).count("saved\n") == 2


def test_a_pod_that_is_deleted_after_its_exit_and_unread_has_succeeded_with_a_marked_log(sandbox, submit):
    job = submit(f"{UNTIL_FINISHED}; echo last", workers(2))
    wait_for(job.log, until=lambda log: log.count("started") == 2)
    with unfollowed(sandbox, job, 1):
        job.finish(index=1)
        wait_for(lambda: job["attempts"][0]["replicas"][1]["state"] == "succeeded")
        job.kubectl("delete", index=1)
    job.finish()
    job.reach("succeeded")
    assert [job.log(replica=f"worker-{index}") for index in (0, 1)] == ["started\nlast\n", f"started\n{GAP}"]


def test_a_log_that_the_kubelet_rotates_has_nothing_doubled_and_any_gap_marked(sandbox, submit):
    """worker-0 is followed through the rotation, and worker-1 only before and after it."""
    counting = 'n=0; until [ -e /tmp/stop ]; do n=$((n + 1)); echo "line $n"; sleep 0.1; done'
    filling = f"yes {'x' * 1000} | head -n 10200"  # a kubelet rotates a log of 10 MiB, and looks every 10 s
    job = submit(f"{UNTIL_FINISHED}; {filling}; {counting}", workers(2), env={"SLIPWAY_LIVE_BARS": "0"})
    wait_for(job.log, until=lambda log: log.count("started") == 2)
    job.reach("running")
    events = job.events()
    with unfollowed(sandbox, job, 1):
        for index in (0, 1):
            job.finish(index=index)
        for index in (0, 1):
            wait_for(lambda index=index: job.kubectl("logs", "--limit-bytes=5", index=index) == "line ", every=0.5)
    latest = job.kubectl("logs", "--tail=1")
    followed, resumed = (job.prints(latest, 30, replica=f"worker-{index}") for index in (0, 1))

    assert resumed.startswith(f"started\n{GAP}line ") and resumed.count(GAP) == 1
    assert followed.count("started") == 1
    for log in (followed, resumed):
        for stretch in log.split(GAP):
            numbers = [int(line[5:]) for line in stretch.splitlines() if line.startswith("line ")]
            assert all(later == earlier + 1 for earlier, later in pairwise(numbers))
        lines = [line for line in log.splitlines() if line.startswith("line ")]
        assert len(lines) == len(set(lines))
    assert "\nline 1\n" in followed or GAP in followed
    assert job.events() == events


def test_a_download_breaks_off_when_its_token_is_revoked(sandbox, submit):
    large = 'cd "$SLIPWAY_OUTPUT_DIR"; trap "rm holes" EXIT; truncate -s 2G holes'
    job = submit(f"{large}; {UNTIL_FINISHED}", outputs=True)
    digest = hashlib.sha256((token := secrets.token_hex()).encode()).hexdigest()
    issue = """INSERT INTO accounts_token (user_id, name, digest, created_at)
        SELECT owner_id, id, %s, now() FROM jobs_job WHERE id = %s"""
    sql(sandbox, issue, digest, job.id)
    job.prints("started")
    headers = {"Authorization": f"Bearer {token}"}
    with sandbox.api().stream("GET", f"jobs/{job.id}/outputs.tar", headers=headers) as response:
        assert response.status_code == 200
        next(pieces := response.iter_bytes())
        sql(sandbox, "UPDATE accounts_token SET revoked_at = now() WHERE digest = %s", digest)
        with pytest.raises(httpx.RemoteProtocolError):
            sum(map(len, pieces))
