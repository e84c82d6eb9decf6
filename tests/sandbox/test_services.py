import pytest
from django.conf import settings
from django.db import connection
from redis import Redis


@pytest.mark.django_db
def test_tests_get_a_real_postgresql_and_redis():
    with connection.cursor() as cursor:
        cursor.execute("select current_setting('max_connections'), current_setting('listen_addresses'), upper('é')")
        assert cursor.fetchone() == ("200", "127.0.0.1", "É")
    config = Redis.from_url(settings.REDIS_URL).config_get("maxmemory-policy", "save", "bind")
    assert config == {"maxmemory-policy": "noeviction", "save": "", "bind": "127.0.0.1"}
