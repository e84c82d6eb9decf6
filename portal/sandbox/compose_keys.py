"""`python -m portal.sandbox.compose_keys POSTGRES REDIS`, each as host:port, makes docker-compose.yml's keys once."""

import json
import sys

from portal.sandbox.files import read_or_create_secret, write_private
from portal.sandbox.home import Home


def _write(home: Home, postgres: str, redis: str) -> None:
    postgres_password = read_or_create_secret(home.path / "postgres-password")
    redis_password = read_or_create_secret(home.path / "redis-password")
    environment = {
        "DJANGO_SETTINGS_MODULE": "portal.settings",
        "DATABASE_URL": f"postgres://slipway:{postgres_password}@{postgres}/slipway",
        "REDIS_URL": f"redis://:{redis_password}@{redis}/0",
        "SLIPWAY_SECRET_KEY": read_or_create_secret(home.path / "secret-key"),
    }
    write_private(home.environment, json.dumps(environment, indent=2))
    write_private(home.path / "redis.conf", f'requirepass {redis_password}\nsave ""\n')
    for name in ("postgres-password", "redis.conf"):
        (home.path / name).chmod(0o644)  # those two run as users of their own


if __name__ == "__main__":
    _write(Home.chosen(), *sys.argv[1:])
