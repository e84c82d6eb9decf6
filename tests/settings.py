import os
from importlib import import_module

from django.apps import apps
from django.db.backends.signals import connection_created

os.environ.setdefault("SLIPWAY_SECRET_KEY", "for-tests-only-" * 4)

from portal.settings import *  # noqa: F403

SLIPWAY_SITES_DOMAIN = "localhost"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "SLIPWAY_WEB_PROCESS" not in os.environ:  # each test client would list all static files anew
    MIDDLEWARE.remove("servestatic.middleware.ServeStaticMiddleware")  # noqa: F405
DATABASES["default"]["SESSION"] = {}  # noqa: F405  (a test is one long transaction)


def _forget_content_types(**_):
    """A web process outlives the flush after each test, which gives them new ids."""
    apps.get_model("contenttypes.ContentType").objects.clear_cache()


def _stand_in_for_the_scheduler(**_):
    import_module("tests.scheduler").stand_in()


connection_created.connect(_stand_in_for_the_scheduler)
if "SLIPWAY_WEB_PROCESS" in os.environ:
    connection_created.connect(_forget_content_types)
