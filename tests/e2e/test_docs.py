"""docs/first-job.md, followed to the letter."""

import json
import re
import shlex
import subprocess

from django.conf import settings

from tests.e2e.sandbox import SLIPWAY, environment


def test_the_first_job_of_the_manual_runs_and_leaves_its_curve_and_result(sandbox, submit, tmp_path):
    page = (settings.ASSETS / "docs" / "first-job.md").read_text()
    blocks = dict(re.findall(r'```\w+ title="(.+?)"\n(.*?)```', page, re.DOTALL))
    commands = blocks.pop("commands").splitlines()
    for name, text in blocks.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    variables = environment(tmp_path, SLIPWAY_URL=sandbox.url, SLIPWAY_TOKEN=sandbox.users["vision-user"]["token"])

    def run(command):
        return subprocess.check_output([*SLIPWAY, *shlex.split(command)[1:]], cwd=tmp_path, env=variables, text=True)

    assert "epoch=20 loss=0.000000" in "".join(map(run, commands))
    job = submit.adopt(sandbox.api().get("jobs/", params={"search": "My first job"}).json()["results"][0]["id"])
    assert '"loss"' in json.dumps(job.get("metrics/").json())
    run(f"slipway download {job.id}")
    assert [path.read_text() for path in tmp_path.rglob("weight.txt")] == ["3.00"]
