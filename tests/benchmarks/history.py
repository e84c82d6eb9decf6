"""Pages and routes with 1,000,000 finished jobs, against 1,000. Either lot spans two years and ten teams.

Each team has seven members and three clusters with a price each, and one job in eleven has failed.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta

from django.db import connection
from django.test import Client
from django.utils import timezone

from jobs import lifecycle
from jobs.accounting import totals
from jobs.models import Attempt, Event, Job, Replica, TeamTotal, WasteTotal
from jobs.scheduling.passes import run_pass
from jobs.submission import submitting
from quotas.models import Allocation, Charge, Team, UsageTotal, Watermark
from slipway.states import Cause
from tests.benchmarks.databases import use, use_copy
from tests.benchmarks.figures import compared
from tests.factories import bill, make_pool, make_team, make_user

DAYS, TEAMS = 730, 10
SUMMED_DAYS = 31
_FOR_SEEDING = ["fsync = off", "full_page_writes = off", "autovacuum = off"]
_FOR_SEEDING += ["max_wal_size = '8GB'", "maintenance_work_mem = '512MB'"]
_PLAIN_INDEXES = """SELECT indexrelid::regclass, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = %s::regclass AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)"""


def seed(sizes):
    """Makes a database of each size. Returns the client of one team's member, and a job of theirs."""
    make_pool()
    user = make_user("vision-user", *[make_team(f"team-{number}") for number in range(TEAMS)][:1])
    for number in range(6):
        make_user(f"member-{number}", Team.objects.get(slug="team-0"))
    job = submitting.submit({"name": "a", "image": "a", "roles": {"worker": {"gpus": 1}}}, user)
    run_pass()
    bill(job.attempts.get())
    lifecycle.stop(job.attempts.get(), Cause.COMPLETED, "Done.")
    lifecycle.end(job.attempts.get())
    (client := Client(SERVER_NAME="localhost")).force_login(user)
    with connection.cursor() as cursor:
        for setting in _FOR_SEEDING:
            cursor.execute(f"ALTER SYSTEM SET {setting}")
        cursor.execute("SELECT pg_reload_conf()")
    for name, size in sizes.items():
        use_copy(name)
        _multiply(size)
    return client, job


def run(rounds=25, jobs=1_000_000):
    sizes = {"small": 1000, "large": jobs}
    client, job = seed(sizes)
    pages = ["/", "/jobs/", "/jobs/?state=failed", f"/jobs/{job.pk}/", "/usage/", "/usage/efficiency/"]
    pages += ["/api/v1/jobs/", f"/api/v1/jobs/{job.pk}/", "/api/v1/teams/team-0/usage/"]
    seconds = {(page, name): [] for page in pages for name in sizes}
    for _ in range(rounds):
        for name in sizes:
            use(name)
            for page in pages:
                assert client.get(page).status_code == 200  # once untimed, since the connection is new
                began = time.perf_counter()
                client.get(page)
                seconds[page, name].append(time.perf_counter() - began)
    return {page.replace(job.pk, "ID"): compared(seconds[page, "large"], seconds[page, "small"]) for page in pages}


def _multiply(size):
    """Copies the one real job, with its attempt, replica, allocation, charge and one event, and sums the totals."""
    at, key, team = f"now() - interval '{DAYS} days' * n / {size}", "'j' || n", f"team_id + mod(n, {TEAMS})"
    state = "CASE WHEN mod(n, 11) = 0 THEN 'failed' ELSE state END"
    pk = f"{size + 2} - n"
    held = {"started_at": f"{at} - interval '1 hour'", "ended_at": at, "cluster": "mod(n, 3)", "price": "mod(n, 3)"}
    copies = {
        Job: {"id": key, "team_id": team, "owner_id": "owner_id + mod(n, 7)", "state": state}
        | {"created_at": at, "finished_at": at},
        Allocation: {"id": pk, "team_id": team, "member_id": "member_id + mod(n, 7)"} | held,
        Charge: {"id": pk, "allocation_id": pk, "started_at": held["started_at"], "ended_at": at},
        Attempt: {"id": pk, "job_id": key, "allocation_id": pk, "running_at": held["started_at"]},
        Replica: {"id": pk, "attempt_id": pk},
        Event: {"id": f"{pk} + 10", "job_id": key, "state": "'succeeded'", "at": at},
    }

    def fill(model):
        with closing(connection), connection.cursor() as cursor:
            cursor.execute("SET session_replication_role = replica")  # no foreign-key checks or triggers
            with _without_indexes(cursor, model):
                _copy(cursor, model, copies[model], "ORDER BY id LIMIT 1", size)
            cursor.execute(f"VACUUM ANALYZE {model._meta.db_table}")

    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(fill, copies))
        _sum_totals(cursor)
        cursor.execute("CHECKPOINT")


def _sum_totals(cursor):
    """The days that the pages show are summed. Earlier days get copies of the first one's rows, to save minutes."""
    first = timezone.localdate() - timedelta(days=SUMMED_DAYS)
    Watermark.objects.update_or_create(pk=1, defaults={"day": first, "zone": timezone.get_default_timezone_name()})
    totals.catch_up(timezone.now())
    for model in (UsageTotal, TeamTotal, WasteTotal):
        earlier = {"id": f"nextval('{model._meta.db_table}_id_seq')", "ended_on": "ended_on - n", "day": "day - n"}
        _copy(cursor, model, earlier, f"WHERE ended_on = '{first}'", DAYS - SUMMED_DAYS)
        cursor.execute(f"VACUUM ANALYZE {model._meta.db_table}")


def _copy(cursor, model, differences, which, times):
    table, columns = model._meta.db_table, [field.column for field in model._meta.concrete_fields]
    names = ", ".join(map(connection.ops.quote_name, columns))
    values = ", ".join(differences.get(column, f'"{column}"') for column in columns)
    source = f"(SELECT * FROM {table} {which}) one, generate_series({times}, 1, -1) n"  # the oldest first, as in life
    cursor.execute(f"INSERT INTO {table} ({names}) SELECT {values} FROM {source}")


@contextmanager
def _without_indexes(cursor, model):
    """Building one afterwards is several times faster than adding a million rows to it."""
    cursor.execute(_PLAIN_INDEXES, [model._meta.db_table])
    indexes = cursor.fetchall()
    for name, _ in indexes:
        cursor.execute(f"DROP INDEX {name}")
    yield
    for _, definition in indexes:
        cursor.execute(definition)
