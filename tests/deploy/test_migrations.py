"""The chart migrates while the previous version's processes still run."""

from django.db import models
from django.db.migrations.loader import MigrationLoader

# The last migrations of the oldest version that the chart can have installed.
OLDEST = [("accounts", "0001_initial"), ("jobs", "0029_sessions"), ("quotas", "0006_sessions")]


def columns(state):
    tables = state.apps.get_models(include_auto_created=True)
    return {(table._meta.db_table, field.column): field for table in tables for field in table._meta.local_fields}


def test_the_previous_version_can_read_and_write_todays_tables():
    loader = MigrationLoader(None)
    before, now = columns(loader.project_state(OLDEST)), columns(loader.project_state())
    assert before.keys() <= now.keys(), "Drop a column only in the release after the last one that uses it."
    tables = {table for table, _ in before}
    added = {key: field for key, field in now.items() if key[0] in tables and key not in before and not field.generated}
    required = [key for key, field in added.items() if not field.null and field.db_default is models.NOT_PROVIDED]
    assert not required, "Give a new column a db_default, or null=True."
