"""docker-compose.yml, as Compose reads it."""

import json
import os
import subprocess

from portal.sandbox import cache, programs
from tests.deploy.manual import ROOT


def program():
    specs = ["docker-compose"]
    prefix = cache.entry("compose", specs, lambda folder: programs.install(folder, "Docker Compose", specs))
    return prefix / "bin/docker-compose"


def services(**variables):
    command = [program(), "--env-file", os.devnull, "config", "--format=json"]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def in_starting_order(found):
    ordered = {}
    while len(ordered) < len(found):
        ordered |= {name: s for name, s in found.items() if s.get("depends_on", {}).keys() <= ordered.keys()}
    return ordered
