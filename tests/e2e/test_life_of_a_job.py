"""How a gang ends, on real pods that run shell scripts."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.admin import CLOUD, OF_CLOUD, changed, sql
from tests.e2e.jobs import UNTIL_FINISHED, workers
from tests.e2e.waiting import wait_for


@pytest.mark.alongside
def test_a_parameter_server_that_never_exits_is_stopped_and_its_log_kept(submit):
    roles = {"chief": {"command": "sleep 2"}, "worker": {"gpus": 1}, "ps": {"command": "echo serving; sleep 600"}}
    job = submit(roles=roles)
    job.reach("succeeded")
    assert job.log(replica="ps-0").startswith("serving\n")
    assert job.objects() == []


@pytest.mark.parametrize(("evaluation", "cut_short"), [("sleep 5; echo scored", False), (UNTIL_FINISHED, True)])
@pytest.mark.alongside
def test_the_evaluator_gets_a_bounded_grace_period(submit, evaluation, cut_short):
    job = submit("sleep 1", {"worker": {}, "evaluator": {"command": evaluation}})
    assert ("cut short" in job.reach("succeeded")["reason"]["message"]) == cut_short
    assert ("scored" in job.log()) != cut_short


@pytest.mark.alongside
def test_a_failing_parameter_server_fails_the_gang_and_is_named(submit):
    job = submit(roles=workers(2) | {"ps": {"command": "sleep 1; echo broken >&2; exit 3"}})
    shown = job.reach("failed")
    assert shown["reason"]["message"] == "ps-0 failed first: it exited with code 3."
    assert "broken" in str(shown["failure"])
    assert job.objects() == []


@pytest.mark.alongside
def test_restarts_end_at_the_limit_and_each_attempt_keeps_its_log(submit):
    job = submit("echo attempt $SLIPWAY_ATTEMPT; exit 137", max_restarts=2)
    message = job.reach("failed")["reason"]["message"]
    assert "code 137" in message and "memory" not in message
    assert [job.log(attempt=number) for number in (1, 2, 3)] == ["attempt 1\n", "attempt 2\n", "attempt 3\n"]


@pytest.mark.alongside
def test_running_out_of_memory_is_named(submit):
    job = submit("head -c 400000000 /dev/zero | tail", workers(memory="48Mi"))
    assert "ran out of memory" in job.reach("failed")["reason"]["message"]


@pytest.mark.alongside
def test_a_missing_command_is_named(submit):
    assert "no-such-program" in submit(["no-such-program"]).reach("failed")["reason"]["message"]


@pytest.mark.alongside
def test_an_evicted_worker_that_exits_0_restarts_the_whole_gang_though_another_has_finished(submit):
    job = submit(f'[ "$SLIPWAY_INDEX" = 0 ] || [ "$SLIPWAY_ATTEMPT" = 2 ] && exit 0; {UNTIL_FINISHED}', workers(2))
    job.prints("started", replica="worker-1")
    job.kubectl("delete", "--wait=false", index=1)
    shown = job.reach("succeeded")
    assert job.outcomes() == ["evicted", "completed"]
    assert [replica["exit_code"] for replica in shown["attempts"][1]["replicas"]] == [0, 0]


@pytest.mark.in_the_cloud
def test_an_image_that_cannot_be_pulled_shows_at_once_and_the_deadline_frees_the_gpus(sandbox, submit):
    job = submit(roles=workers(2) | {"ps": {"image": "registry.invalid/absent:1"}}, on="cloud")
    assert job.reason_says("ps-0 cannot pull its image")["state"] == "starting"
    with changed(sandbox, "jobs_cluster", CLOUD, start_deadline="1 s"):
        wait_for(lambda: job.outcomes()[0] == "not_started")  # the sandbox's DNS fails for every registry
    assert "registry.invalid" in job.wait_as("refused")["reason"]["message"]
    assert "running" not in [event["state"] for event in job.events()]
    assert job.objects(selector=",slipway/attempt=1") == []


@pytest.mark.in_the_cloud
def test_a_replica_that_cannot_mount_shows_why_and_is_withdrawn_at_the_deadline(sandbox, submit):
    claim = {"accessModes": ["ReadWriteMany"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}}
    source = {"hostPath": {"path": "/absent", "type": "Directory"}, "capacity": {"storage": "1Gi"}}
    metadata = {"apiVersion": "v1", "metadata": {"name": "broken"}}
    volume = metadata | {"kind": "PersistentVolume", "spec": source | {"accessModes": ["ReadWriteMany"]}}
    sandbox.kubectl("cloud", "apply", "--filename=-", input=volume)
    request = metadata | {"kind": "PersistentVolumeClaim", "spec": claim | {"volumeName": "broken"}}
    sandbox.kubectl("cloud", "apply", "--namespace=slipway-speech", "--filename=-", input=request)
    sandbox.kubectl("cloud", "wait", "--namespace=slipway-speech", "pvc/broken", "--for=jsonpath={.status.phase}=Bound")
    with changed(sandbox, "jobs_volumeclaim", OF_CLOUD, claim_name="broken"):
        job = submit(volumes={"outputs": "/data"}, on="cloud")
        assert job.reason_says("/absent")["state"] == "starting"
    with changed(sandbox, "jobs_cluster", CLOUD, start_deadline="1 s"):
        assert "/absent" in job.wait_as("refused")["reason"]["message"]


def test_no_pod_outlives_a_cancel_that_races_with_the_launch(sandbox, submit):
    def submit_and_cancel(polls):
        job = submit(files={"a.txt": "a"}, on="onprem")
        for _ in range(polls):
            job.show()
        job.post("cancel")
        return job

    with ThreadPoolExecutor(2) as threads:
        jobs = list(threads.map(submit_and_cancel, [0, 1, 2, 3, 4, 6, 8, 12]))
    assert [job.end(60)["state"] for job in jobs] == ["cancelled"] * 8
    assert [job.objects("pods") for job in jobs] == [[]] * 8
    assert sql(sandbox, "SELECT id FROM quotas_allocation WHERE ended_at IS NULL AND cluster = 'onprem'") == []


@pytest.mark.alongside
def test_sigterm_reaches_the_program_behind_a_shell_string_and_its_last_words_are_kept(submit):
    script = '#!/bin/sh\ntrap "sleep 1; printf saved; exit 0" TERM\necho started\nwhile true; do sleep 0.2; done\n'
    files = {"run.sh": {"base64": base64.b64encode(script.encode()).decode(), "executable": True}}
    job = submit("cd . && ./run.sh", setup="echo set up", files=files)
    job.prints("started")
    job.post("cancel")
    job.reach("cancelled")
    assert job.log().replace("Terminated\n", "") == "set up\nstarted\nsaved\n"


@pytest.mark.alongside
def test_the_orphans_of_a_list_command_are_reaped(submit):
    script = """orphan=$(sleep 1 >/dev/null & echo $!); [ $$ != 1 ] || exit 1
        while [ -e /proc/$orphan ]; do sleep 0.1; done"""  # a zombie keeps its folder
    submit(["sh", "-c", script]).reach("succeeded")


@pytest.mark.alongside
def test_a_pod_gets_users_text_as_typed_its_secrets_and_room_but_no_api_token(sandbox, submit):
    text = "$(HOME) $$ ${X} `id` é\"'"
    secret = {"name": "API_KEY", "value": "hunter2-$(HOME)-hunter2"}
    assert sandbox.api().post("teams/vision/secrets/", json=secret).is_success
    script = (
        'printf "%s\\n" "$TEXT" "$1" "$API_KEY" ${#API_KEY}; wc -c </keys/key; touch made; '
        "dd if=/dev/zero of=/dev/shm/big bs=1M count=100 2>/dev/null; ls /var/run/secrets 2>/dev/null; ls /dev/shm"
    )
    secrets = ["API_KEY", {"name": "API_KEY", "path": "/keys/key"}]
    job = submit(["sh", "-c", script, "sh"], args=[text], env={"TEXT": text}, secrets=secrets, files={"a": "a"})
    job.reach("succeeded")
    shown, argument, masked, *rest = job.log().splitlines()
    assert (shown, argument, rest) == (text, text, ["23", "23", "big"])
    assert "hunter2" not in masked + json.dumps(job.show())


@pytest.mark.alongside
def test_a_flood_of_output_keeps_its_start_and_end_within_the_cap_and_holds_up_nobody(sandbox, submit):
    line = "x" * 1000
    calm = "rm /tmp/finish; until [ -e /tmp/finish ]; do echo calm; sleep 0.2; done"
    flood = submit(f"echo first; {UNTIL_FINISHED}; yes {line} | head -n 150000; {calm}; echo last")
    flood.prints("first")  # the kubelet may rotate away any line that has not been read
    flood.finish()
    quiet = submit("echo hello")
    quiet.reach("succeeded")
    wait_for(flood.log, 120, until=lambda log: log.endswith("calm\n"), every=1)
    flood.finish()
    flood.reach("succeeded", 200)
    log = flood.log()
    assert quiet.log() == "hello\n"
    assert log.startswith("first\n") and log.endswith("last\n") and "its middle is left out" in log
    assert len(log) < 1.5 * int(sandbox.env["SLIPWAY_LOG_LIMIT_MIB"]) * 2**20


@pytest.mark.alongside
def test_a_retry_starts_from_the_outputs_of_the_job_that_failed(submit):
    job = submit(
        'cd "$SLIPWAY_OUTPUT_DIR"; [ -e "a b/é" ] && exit 0; mkdir "a b"; echo kept >"a b/é"; exit 1', outputs=True
    )
    job.reach("failed")
    again = submit.adopt(job.post("retry")["id"])
    again.reach("succeeded")
    assert [output["path"] for output in again.get("outputs/").json()["results"]] == ["a b/é"]
    assert again.get("outputs/a b/é").text == "kept\n"
