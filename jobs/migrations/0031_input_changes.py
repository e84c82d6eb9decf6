"""Triggers that log each change of what the scheduler keeps between passes. See `jobs.scheduling.changes`."""

from django.db import migrations, models

OF_ATTEMPT = "SELECT job_id FROM jobs_attempt WHERE id = {row}.attempt_id"

# For each table: the kind of change, the query for a row's key, and the columns that count.
WATCHED = {
    "jobs_job": (
        "job",
        "SELECT {row}.id WHERE {row}.state NOT IN ('succeeded', 'failed', 'cancelled')",
        "id team_id owner_id demand workers wanted_workers state requeued_at created_at max_runtime not_before "
        "sweep_id was_idle awaits_dependencies finished_at "
        "reason_code reason_message place estimated_start start_is_promised line",
    ),
    "jobs_attempt": (
        "job",
        "SELECT {row}.job_id",
        "id job_id pool_id state created_at starting_at running_at stopping_at released_at ended_at allocation_id "
        "over_limit yields_to replicas_kept_until",
    ),
    "jobs_replica": ("job", f"{OF_ATTEMPT} AND ended_at IS NULL", "id attempt_id role index gpus cpu memory node"),
    "jobs_hold": ("job", "SELECT {row}.job_id", "id job_id kind pool_id nodes start_by expires_at in_lent_room"),
    "jobs_idleflag": ("job", OF_ATTEMPT, "attempt_id yields_until"),
    "jobs_nodefault": ("job", OF_ATTEMPT, "id attempt_id pool_id node at"),
    "jobs_node": (
        "node",
        "SELECT {row}.id",
        "id pool_id name gpus cpu memory zone ready schedulable retiring foreign_gpus empty_since unready_since "
        "quarantined problem domains",
    ),
    "quotas_team": (
        "team",
        "SELECT {row}.id",
        "id slug paused max_gpus_per_member max_active_jobs max_session_gpus minimum_runtime monthly_budget",
    ),
    "quotas_quota": (
        "team",
        "SELECT {row}.team_id",
        "id team_id gpu_type_id guarantee limit monthly_gpu_hours raised_guarantee raised_limit raised_until",
    ),
    "jobs_teamaccess": ("team", "SELECT {row}.team_id", "team_id cluster_id allowed"),
    "jobs_volumeclaim": ("team", "SELECT {row}.team_id", "team_id cluster_id volume_id"),
    "jobs_refusal": ("team", "SELECT {row}.team_id", "id team_id pool_id job_id message retry retry_at"),
    # Slipway never changes these columns. A new row matters only once a row above refers to it.
    "quotas_allocation": ("all", "SELECT ''", "id gpu_type_id count"),
    "jobs_sweep": ("all", "SELECT ''", "id max_parallel"),
    "jobs_cluster": ("all", "SELECT ''", "id name"),
}


def function(name, statement):
    return (
        f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT "
        f"AS $$ BEGIN INSERT INTO jobs_inputchange (kind, key) {statement}; RETURN NULL; END $$"
    )


def triggers(table, kind, key, columns):
    keys = " UNION ".join(key.format(row=row) for row in ("OLD", "NEW"))
    yield function(f"log_{table}", f"SELECT '{kind}', key::text FROM ({keys}) AS keys (key) WHERE key IS NOT NULL")
    old, new = (", ".join(f'{row}."{column}"' for column in columns.split()) for row in ("OLD", "NEW"))
    events = {
        "log_update": ("UPDATE", f"FOR EACH ROW WHEN (({old}) IS DISTINCT FROM ({new})) EXECUTE FUNCTION log_{table}()"),
        "log_truncate": ("TRUNCATE", "EXECUTE FUNCTION log_truncate()"),
    }
    if kind != "all":
        events["log_row"] = ("INSERT OR DELETE", f"FOR EACH ROW EXECUTE FUNCTION log_{table}()")
    for name, (event, action) in events.items():
        yield f"CREATE TRIGGER {name} AFTER {event} ON {table} {action}"
        yield f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER {name}"  # for logical replication and bulk loads too


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0030_replica_pinned_at"),
        ("quotas", "0006_sessions"),
    ]

    operations = [
        migrations.CreateModel(
            name="InputChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[("job", "Job"), ("node", "Node"), ("team", "Team"), ("all", "All"), ("mark", "Mark")],
                        max_length=4,
                    ),
                ),
                ("key", models.TextField()),
            ],
        ),
        migrations.RunSQL(
            [
                function("log_truncate", "VALUES ('all', '')"),
                *(statement for table, watched in WATCHED.items() for statement in triggers(table, *watched)),
            ],
            [f"DROP FUNCTION log_{name} CASCADE" for name in ("truncate", *WATCHED)],
        ),
    ]
