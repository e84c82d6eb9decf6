import json
import platform
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from jobs.examples import EXAMPLES
from jobs.models import Job, Volume
from jobs.submission import submitting
from portal.accounts.models import User
from portal.sandbox import seed
from portal.sandbox.home import Home


class Command(BaseCommand):
    help = "Give docker-compose.yml's installation the sandbox's teams and users, a cluster, a volume and a first job."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kubeconfig")

    def handle(self, kubeconfig: str, **options: Any) -> None:
        if not settings.SLIPWAY_SANDBOX:
            raise CommandError("Only a trial installation is seeded, and SLIPWAY_SANDBOX is not set.")
        users_file = Home.chosen().users
        seed.apply({"kubeconfig_file": kubeconfig}, users_file)
        if not Volume.objects.exists():
            seed.add_outputs_volume("A Docker volume.")
        self.stdout.write(f"\nSlipway is at {settings.SLIPWAY_URL}\n\n")
        for name, user in json.loads(users_file.read_text()).items():
            self.stdout.write(f"  {name:12} password {user['password']}")
        if not Job.objects.exists():
            job = submitting.submit(_example(), User.objects.get(username="vision-user"))
            self.stdout.write(f"\nSubmitted an example as vision-user: job {job.pk}")


def _example() -> dict[str, Any]:
    spec = EXAMPLES["digits"].spec(settings.SLIPWAY_EXAMPLE_IMAGE)
    if platform.machine() == "aarch64":  # as on Apple silicon: TensorFlow has wheels for it, and no image
        spec |= {"image": "python:3.11-slim", "setup": f'pip install --quiet "tensorflow==2.22.*"\n{spec["setup"]}'}
    return spec
