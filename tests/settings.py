import os

os.environ.setdefault("SLIPWAY_SECRET_KEY", "for-tests-only-" * 4)

from portal.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if "SLIPWAY_WEB_PROCESS" not in os.environ:  # each test client would list all static files anew
    MIDDLEWARE.remove("servestatic.middleware.ServeStaticMiddleware")  # noqa: F405
del DATABASES["default"]["OPTIONS"]["options"]  # noqa: F405  (a test is one long transaction)
