import subprocess

import psycopg
import pytest
from django.conf import settings
from django.db import connection
from redis import Redis

from portal.sandbox import services


@pytest.mark.django_db
def test_tests_get_a_real_postgresql_and_redis():
    with connection.cursor() as cursor:
        cursor.execute("select current_setting('max_connections'), current_setting('listen_addresses'), upper('é')")
        assert cursor.fetchone() == ("200", "127.0.0.1", "É")
    config = Redis.from_url(settings.REDIS_URL).config_get("maxmemory-policy", "save", "bind")
    assert config == {"maxmemory-policy": "noeviction", "save": "", "bind": "127.0.0.1"}


def test_postgresql_keeps_its_data_and_starts_over_a_lock_left_by_a_power_cut(tmp_path):
    with services.postgres(tmp_path) as url, psycopg.connect(url) as database:
        database.execute("create table kept as select 42")
        lock = (tmp_path / "data/postmaster.pid").read_text()
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(url, password="wrong")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "data/postmaster.pid").write_text(f"{stranger.pid}\n" + lock.partition("\n")[2])
        with services.postgres(tmp_path) as url, psycopg.connect(url) as database:
            assert database.execute("table kept").fetchall() == [(42,)]
