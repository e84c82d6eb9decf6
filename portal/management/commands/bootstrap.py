import os
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

from auditlog.models import LogEntry
from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError

from jobs.clusters import operations
from jobs.clusters.check import check
from jobs.models import Cluster, Pool
from portal.accounts.models import User

_PASSWORD = "DJANGO_SUPERUSER_PASSWORD"  # as for createsuperuser


class Command(BaseCommand):
    help = "Give a new installation its first admin and its first cluster. Run again, it changes neither."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--admin", help=f"The admin's username. The password is in {_PASSWORD}.")
        parser.add_argument("--email", default="")
        parser.add_argument("--cluster", help="The cluster's name.")
        parser.add_argument("--kubeconfig", default="", help="The name of its file in SLIPWAY_KUBECONFIG_DIR.")
        parser.add_argument("--provider", choices=Cluster.Provider.values, default=Cluster.Provider.ONPREM.value)
        parser.add_argument("--price", help="Of its pools with GPUs, per GPU-hour. A pool with none takes no job.")

    def handle(self, admin: str | None, cluster: str | None, **options: Any) -> None:
        if admin:
            self._add_admin(admin, options["email"])
        if cluster:
            with _blaming("--price"):
                price = Pool._meta.get_field("price").clean(options["price"], None)
            self._add_cluster(cluster, options["provider"], options["kubeconfig"], price)

    def _add_admin(self, username: str, email: str) -> None:
        if User.objects.filter(is_superuser=True).exists():
            self.stdout.write("There is an admin already.")
            return
        # A password that was kept in a file often ends in a newline.
        if not (password := os.environ.get(_PASSWORD, "").rstrip("\r\n")):
            raise CommandError(f"There is no admin yet, and {_PASSWORD} holds no password for one.")
        admin = User(username=username, email=email, is_staff=True, is_superuser=True)
        admin.set_password(password)
        with _blaming("The first admin"):
            validate_password(password)
            admin.full_clean()
        admin.save()
        self.stdout.write(f"Added the admin {admin}.")

    def _add_cluster(self, name: str, provider: str, kubeconfig: str, price: Decimal | None) -> None:
        # The audit log remembers a cluster that an admin has deleted, which must not come back.
        if Cluster.objects.exists() or LogEntry.objects.get_for_model(Cluster).exists():
            self.stdout.write("This installation has had a cluster already.")
            return
        file = Path(settings.SLIPWAY_KUBECONFIG_DIR).resolve() / kubeconfig
        if not file.is_file():
            raise CommandError(f"--kubeconfig: {file} is no file.")
        cluster = Cluster(name=name, provider=provider, kubeconfig_file=str(file))
        with _blaming("--cluster"):
            cluster.full_clean()
        cluster.save()
        # A failed check fails no install: the admin's pages show it, and can run it again.
        report = check(cluster)
        for finding in report.findings:
            self.stdout.write(f"{finding.result:8}{finding.subject}: {finding.message}")
        self.stdout.write(f"Added the cluster {cluster}, which {report.summary}.")
        for proposal in report.proposals:
            (pool,) = operations.add_pools(cluster, [proposal], price if proposal.gpu_type else None)
            unpriced = " It takes no job until it has a price." * (pool.price is None)
            self.stdout.write(f"Added the pool {pool}: {proposal}.{unpriced}")


@contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise CommandError(f"{subject}: {' '.join(error.messages)}") from None
