"""The `slipway` command, against real nodes."""

import json
import os
import random
import re
import subprocess

import pytest

from jobs.examples import EXAMPLES
from tests.e2e.sandbox import SLIPWAY, environment

pytestmark = pytest.mark.alongside

# Gradient descent on y = 3x + 1. At a rate of 0.001 it crawls, at 0.3 it converges, and at 1.5 it diverges.
FIT = """
import os
rate, slope, offset = float(os.environ["RATE"]), 0.0, 0.0
xs = [x / 10 for x in range(-10, 11)]
for epoch in range(1, 21):
    errors = [slope * x + offset - (3 * x + 1) for x in xs]
    slope -= rate * 2 * sum(error * x for error, x in zip(errors, xs)) / len(xs)
    offset -= rate * 2 * sum(errors) / len(xs)
    print(f"epoch={epoch} loss={sum(error ** 2 for error in errors) / len(xs)}")
"""

TFJOB = """
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: digits, namespace: kubeflow}
spec:
  runPolicy: {cleanPodPolicy: None}
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: registry.example.org/lab/digits:1.0
              command: [python, train.py]
              env:
                - {name: EPOCHS, value: "15"}
                - {name: LEARNING_RATE, value: "0.02"}
                - {name: TF_USE_LEGACY_KERAS, value: "1"}
              resources:
                limits: {nvidia.com/gpu: 1}
"""


@pytest.fixture
def slipway(sandbox, tmp_path):
    env = environment(sandbox.home, SLIPWAY_URL=sandbox.url, SLIPWAY_TOKEN=sandbox.users["vision-user"]["token"])

    def run(*words, input=""):
        result = subprocess.run([*SLIPWAY, *words], input=input, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def test_a_four_job_sweep_shows_four_curves_and_the_right_best_job(slipway, sandbox, tmp_path):
    (tmp_path / "fit.py").write_text(FIT)
    job = {"name": "Fit a line", "image": sandbox.image, "command": "python fit.py", "roles": {"worker": {}}}
    job["placement"] = {"clusters": ["onprem"]}
    request = json.dumps({"job": job, "grid": {"RATE": [0.001, 0.03, 0.3, 1.5]}, "metric": "loss"})
    sweep = json.loads(slipway("sweep", "submit", "-", "--files=fit.py", "--wait", "--json", input=request))
    assert [entry["parameters"]["RATE"] for entry in sweep["jobs"]] == ["0.3", "0.03", "0.001", "1.5"]
    assert sweep["best"] == sweep["jobs"][0]["id"]
    assert sweep["jobs"][0]["value"] < 1e-3
    for entry in sweep["jobs"]:
        [curve] = json.loads(slipway("metrics", entry["id"], "--json"))
        assert (curve["name"], len(curve["points"]), curve["last"]) == ("loss", 20, entry["value"])


def test_an_imported_tfjob_trains_to_success(slipway, sandbox, tmp_path):
    for name, text in EXAMPLES["digits"].spec(sandbox.image)["files"].items():
        (tmp_path / name).write_text(text)
    spec = slipway("import", "-", input=TFJOB)
    changes = ["--set=roles.worker.gpus=0", "--set=placement.clusters=onprem"]
    log = slipway("submit", "-", f"--set=image={sandbox.image}", *changes, "--files=.", "--follow", input=spec)
    final = dict(re.findall(r"^\[(worker-\d)\] held-out accuracy: ([\d.]+)", log, re.MULTILINE))
    assert final.keys() == {"worker-0", "worker-1"}
    assert all(float(accuracy) > 0.8 for accuracy in final.values())


def test_a_folder_arrives_whole_and_outputs_download_whole(slipway, sandbox, tmp_path):
    code, weights = tmp_path / "code", random.Random(0).randbytes(3 * 2**20)
    (code / "sub folder").mkdir(parents=True)
    (code / "sub folder/weights é.bin").write_bytes(weights)
    (code / ".gitignore").write_text("*.key\n")
    (code / "private.key").write_text("stays at home")
    (code / "run").write_text('#!/bin/sh\ncp -Rp . "$SLIPWAY_OUTPUT_DIR/copy"\n')
    (code / "run").chmod(0o755)
    spec = {
        "name": "Round trip",
        "image": sandbox.image,
        "command": ["./run"],
        "roles": {"worker": {}},
        "outputs": True,
        "placement": {"clusters": ["onprem"]},
    }
    job = slipway("submit", "-", "--files=code", "--wait", input=json.dumps(spec)).strip()

    listed = [output["path"] for output in json.loads(slipway("download", job, "--list", "--json"))]
    assert listed == ["copy/.gitignore", "copy/run", "copy/sub folder/weights é.bin"]
    slipway("download", job)
    slipway("download", job, listed[-1], "--to=one")
    assert (tmp_path / job / listed[-1]).read_bytes() == (tmp_path / "one" / listed[-1]).read_bytes() == weights
    assert os.access(tmp_path / job / "copy/run", os.X_OK)
    assert not os.access(tmp_path / job / listed[-1], os.X_OK)
