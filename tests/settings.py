import os

os.environ.setdefault("SLIPWAY_SECRET_KEY", "for-tests-only-" * 4)

from portal.settings import *  # noqa: F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SERVESTATIC_AUTOREFRESH = True
del DATABASES["default"]["OPTIONS"]["options"]  # noqa: F405  (a test is one long transaction)
