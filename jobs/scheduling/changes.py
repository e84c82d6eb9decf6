"""What has changed in the database since the last pass.

Triggers add a row to `InputChange` in the transaction that makes a change, whoever makes it. So a change is seen
exactly when it has committed, in whatever order transactions commit. A pass deletes the rows that it sees, and leaves a
random mark in their place. If it later finds that mark and no other, the rows beside it are all that has changed.
Otherwise its own pass was rolled back, another process has run one, or the database was restored.
"""

from collections import defaultdict
from uuid import uuid4

from django.db import connection

from jobs.models import InputChange

Kind = InputChange.Kind
Changes = dict[str, set[str]]  # the keys of each kind

_MOST_KEYS = 20_000  # beyond that, reading everything is no slower
_TAKE = """
WITH taken AS (DELETE FROM jobs_inputchange RETURNING kind, key),
     marked AS (INSERT INTO jobs_inputchange (kind, key) VALUES ('mark', %s))
SELECT DISTINCT kind, key FROM taken LIMIT %s
"""


def take(last_mark: str) -> tuple[Changes, str]:
    """Returns the changes and the new mark. Call it under the scheduler's lock, and before reading the rows."""
    mark, found = uuid4().hex, defaultdict(set)
    with connection.cursor() as cursor:
        cursor.execute(_TAKE, [mark, _MOST_KEYS])
        rows = cursor.fetchall()
    for kind, key in rows:
        found[kind].add(key)
    if found.pop(Kind.MARK, None) != {last_mark} or len(rows) == _MOST_KEYS:
        found[Kind.ALL] = {""}
    return found, mark
