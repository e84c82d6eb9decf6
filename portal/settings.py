"""Everything that an operator may change comes from the environment."""

import gc
import os
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from portal import sites_domain
from portal.accounts import provider, secret_key
from portal.variables import Variables, redis_config
from slipway.slowdown import stretched
from slipway.states import IdleAction

# Start-up, scheduling and listing a large cluster each create millions of objects. At Python's default threshold of
# 700, garbage collection takes a quarter of their time.
gc.set_threshold(50_000)
django_stubs_ext.monkeypatch()
env = Variables()

# A wheel carries templates/, static/ and deploy/ inside the package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
ASSETS = _package if (_package / "templates").is_dir() else _package.parent


def _seconds(name: str, default: int) -> timedelta:
    return timedelta(seconds=env.int(name, default))


# Slipway

SLIPWAY_URL = env.parsed_url("SLIPWAY_URL", "http://127.0.0.1:8000", ["http", "https"], str).rstrip("/")
SLIPWAY_SANDBOX = env.bool("SLIPWAY_SANDBOX", False)
SLIPWAY_EXAMPLE_IMAGE = env.str("SLIPWAY_EXAMPLE_IMAGE", "tensorflow/tensorflow:2.22.0-gpu")
SLIPWAY_PYTORCH_EXAMPLE_IMAGE = env.str(
    "SLIPWAY_PYTORCH_EXAMPLE_IMAGE", "pytorch/pytorch:2.9.1-cuda12.8-cudnn9-runtime"
)
SLIPWAY_RAY_EXAMPLE_IMAGE = env.str("SLIPWAY_RAY_EXAMPLE_IMAGE", "rayproject/ray:2.61.0")
SLIPWAY_NAMESPACE_PREFIX = env.str("SLIPWAY_NAMESPACE_PREFIX", "slipway")
SLIPWAY_ALLOWED_REGISTRIES = env.list("SLIPWAY_ALLOWED_REGISTRIES", default=[])
SLIPWAY_CURRENCY = os.environ.get("SLIPWAY_CURRENCY", "$")  # django-environ reads a leading $ as a reference
SLIPWAY_PREEMPT_BEFORE_GROWING = env.bool("SLIPWAY_PREEMPT_BEFORE_GROWING", False)
SLIPWAY_STOP_GRACE = _seconds("SLIPWAY_STOP_GRACE_SECONDS", 30)
SLIPWAY_EVALUATOR_GRACE = _seconds("SLIPWAY_EVALUATOR_GRACE_SECONDS", 300)
SLIPWAY_SILENCE_LIMIT = _seconds("SLIPWAY_SILENCE_LIMIT_SECONDS", 1800)
SLIPWAY_MAX_HANG_RESTARTS = env.int("SLIPWAY_MAX_HANG_RESTARTS", 10)
SLIPWAY_MAX_REQUEUES = env.int("SLIPWAY_MAX_REQUEUES", 100)
SLIPWAY_MAX_DISRUPTIONS = env.int("SLIPWAY_MAX_DISRUPTIONS", 5)
SLIPWAY_PROGRESS_AFTER = timedelta(minutes=env.float("SLIPWAY_PROGRESS_AFTER_MINUTES", 10))
SLIPWAY_IDLE_ACTION = env.str("SLIPWAY_IDLE_ACTION", IdleAction.FLAG).strip().lower()
SLIPWAY_IDLE_AFTER = timedelta(minutes=env.float("SLIPWAY_IDLE_AFTER_MINUTES", 30))
SLIPWAY_IDLE_GRACE = timedelta(minutes=env.float("SLIPWAY_IDLE_GRACE_MINUTES", 15))
if SLIPWAY_IDLE_ACTION not in list(IdleAction):
    raise ImproperlyConfigured(f"SLIPWAY_IDLE_ACTION must be one of: {', '.join(IdleAction)}.")
if min(SLIPWAY_IDLE_AFTER, SLIPWAY_IDLE_GRACE) < timedelta(minutes=1):
    raise ImproperlyConfigured("SLIPWAY_IDLE_AFTER_MINUTES and SLIPWAY_IDLE_GRACE_MINUTES must be at least 1.")
SLIPWAY_SESSION_IMAGE = env.str("SLIPWAY_SESSION_IMAGE", SLIPWAY_EXAMPLE_IMAGE)
SLIPWAY_SESSION_TIME = timedelta(hours=env.float("SLIPWAY_SESSION_HOURS", 4))
SLIPWAY_SESSION_IDLE_TIMEOUT = timedelta(minutes=env.float("SLIPWAY_SESSION_IDLE_MINUTES", 30))
if min(SLIPWAY_SESSION_TIME, SLIPWAY_SESSION_IDLE_TIMEOUT) < timedelta(minutes=1):
    raise ImproperlyConfigured("SLIPWAY_SESSION_HOURS and SLIPWAY_SESSION_IDLE_MINUTES must come to a minute or more.")
SLIPWAY_TENSORBOARD_IMAGE = env.str("SLIPWAY_TENSORBOARD_IMAGE", "tensorflow/tensorflow:2.20.0")
SLIPWAY_TENSORBOARD_IDLE_TIMEOUT = timedelta(minutes=env.float("SLIPWAY_TENSORBOARD_IDLE_MINUTES", 30))
SLIPWAY_TENSORBOARDS_PER_USER = env.int("SLIPWAY_TENSORBOARDS_PER_USER", 3)
if SLIPWAY_TENSORBOARDS_PER_USER < 1 or timedelta(minutes=1) > SLIPWAY_TENSORBOARD_IDLE_TIMEOUT:
    raise ImproperlyConfigured("SLIPWAY_TENSORBOARDS_PER_USER and SLIPWAY_TENSORBOARD_IDLE_MINUTES must be at least 1.")
SLIPWAY_QUARANTINE_PERCENT = env.int("SLIPWAY_QUARANTINE_PERCENT", 25)
SLIPWAY_LOG_LIMIT = env.int("SLIPWAY_LOG_LIMIT_MIB", 64) * 2**20
SLIPWAY_LOG_RETENTION = timedelta(days=env.int("SLIPWAY_LOG_RETENTION_DAYS", 90))
SLIPWAY_OUTPUT_RETENTION = timedelta(days=env.int("SLIPWAY_OUTPUT_RETENTION_DAYS", 90))
SLIPWAY_CURVE_RETENTION = timedelta(days=env.int("SLIPWAY_CURVE_RETENTION_DAYS", 365))
SLIPWAY_FILE_RETENTION = timedelta(days=env.int("SLIPWAY_FILE_RETENTION_DAYS", 365))
SLIPWAY_EXPIRE_OLDER_JOBS = env.bool("SLIPWAY_EXPIRE_OLDER_JOBS", False)
SLIPWAY_CODE_LIMIT = env.int("SLIPWAY_CODE_LIMIT_MIB", 1024) * 2**20
SLIPWAY_CODE_MAX_FILES = env.int("SLIPWAY_CODE_MAX_FILES", 100_000)
SLIPWAY_TEAM_CODE_LIMIT = env.int("SLIPWAY_TEAM_CODE_LIMIT_MIB", 20 * 1024) * 2**20
SLIPWAY_CODE_RETENTION = timedelta(days=env.int("SLIPWAY_CODE_RETENTION_DAYS", 30))
SLIPWAY_S3_BUCKET = env.str("SLIPWAY_S3_BUCKET", "")  # boto3 finds the credentials, as in AWS_ACCESS_KEY_ID
SLIPWAY_S3_ENDPOINT = env.str("SLIPWAY_S3_ENDPOINT", "").strip()
SLIPWAY_S3_PREFIX = env.str("SLIPWAY_S3_PREFIX", "slipway").strip("/")
SLIPWAY_S3_LOGS_AFTER = timedelta(hours=env.float("SLIPWAY_S3_LOGS_AFTER_HOURS", 0))
if SLIPWAY_S3_LOGS_AFTER and not SLIPWAY_S3_BUCKET:
    raise ImproperlyConfigured("SLIPWAY_S3_LOGS_AFTER_HOURS needs SLIPWAY_S3_BUCKET.")
if SLIPWAY_S3_ENDPOINT and urlsplit(SLIPWAY_S3_ENDPOINT).scheme not in ("http", "https"):
    raise ImproperlyConfigured("SLIPWAY_S3_ENDPOINT must start with https:// or http://.")
SLIPWAY_KUBECONFIG_DIR = env.str("SLIPWAY_KUBECONFIG_DIR", "/etc/slipway/kubeconfigs")
SLIPWAY_HELPER_IMAGE = env.str("SLIPWAY_HELPER_IMAGE", "busybox:1.37")
SLIPWAY_SHELL_IMAGE = env.str("SLIPWAY_SHELL_IMAGE", "busybox:1.37-musl")  # statically linked
SLIPWAY_MAX_CONNECTIONS = env.int("SLIPWAY_MAX_CONNECTIONS", 32)
SLIPWAY_WEB_SUBPROCESSES = env.int("SLIPWAY_WEB_SUBPROCESSES", 2)
if SLIPWAY_WEB_SUBPROCESSES < 1:
    raise ImproperlyConfigured("SLIPWAY_WEB_SUBPROCESSES must be at least 1.")

# Keys and hosts

SECRET_KEY = secret_key.checked(os.environ.get("SLIPWAY_SECRET_KEY", ""))
SECRET_KEY_FALLBACKS = [key.strip() for key in os.environ.get("SLIPWAY_OLD_SECRET_KEYS", "").split(",") if key.strip()]
DEBUG = False
_url = urlsplit(SLIPWAY_URL)
ALLOWED_HOSTS = [_url.hostname, "localhost", "127.0.0.1"]
SLIPWAY_SITES_DOMAIN = sites_domain.checked(env.str("SLIPWAY_SITES_DOMAIN", ""), _url.hostname or "")
MONITORING_ROUTES = ["livez", "healthz", "readyz", "metrics"]  # these answer under any host, with or without TLS
CSRF_TRUSTED_ORIGINS = [SLIPWAY_URL]
if _url.scheme == "https":
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [f"^{route}$" for route in MONITORING_ROUTES]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
# Browsers share cookies between ports, so two sandboxes would sign each other out.
SESSION_COOKIE_NAME = f"slipway_session{_url.port or ''}"

# Django

INSTALLED_APPS = [
    "portal",
    "portal.accounts",
    "jobs",
    "quotas",
    "portal.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "auditlog",
    "django_filters",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "portal.middleware.ContentSecurityPolicy",
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "portal.middleware.Common",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "portal.middleware.BackToThePage",
    "portal.middleware.DropDeferred",
    "portal.middleware.DatabaseDown",
]
ROOT_URLCONF = "portal.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS / "static"]
SERVESTATIC_USE_FINDERS = True
TIME_ZONE = env.str("SLIPWAY_TIME_ZONE", "UTC")
USE_I18N = False
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000  # a team's admin page sends up to four for each member
AUDITLOG_USE_FK_STRING_REPRESENTATION = True

_postgres = ["postgres", "postgresql", "psql", "pgsql"]
DATABASES = {"default": env.parsed_url("DATABASE_URL", "postgres:///slipway", _postgres, env.db_url_config)}
# A host that freezes would otherwise keep its locks until TCP gives up, hours later.
DATABASES["default"]["SESSION"] = {"idle_in_transaction_session_timeout": f"{stretched(60)}s"}
DATABASES["default"]["ENGINE"] = "portal.database"
DATABASES["default"]["OPTIONS"] = {
    "connect_timeout": stretched(5),
    # Connections are kept, so a server that vanishes without closing them must not hold a thread until TCP gives up.
    **{"tcp_user_timeout": 15_000, "keepalives_idle": 5, "keepalives_interval": 5},
    **DATABASES["default"].get("OPTIONS", {}),
}
if env.bool("SLIPWAY_WEB_PROCESS", False):  # set by portal.asgi
    # A pool that gives up reconnecting tries again at the next request, and not after ever longer pauses.
    DATABASES["default"]["OPTIONS"]["pool"] = {
        "min_size": 2,
        "max_size": 10,
        "timeout": stretched(10),
        "reconnect_timeout": stretched(4),
    }
else:
    DATABASES["default"] |= {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}

vars().update(env.parsed_url("EMAIL_URL", "consolemail://", env.EMAIL_SCHEMES, env.email_url_config))
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = env.str("SLIPWAY_FROM_EMAIL", f"slipway@{_url.hostname}")

LOGGING_CONFIG = "portal.logs.configure"
LOGGING = {
    "format": env.str("SLIPWAY_LOG_FORMAT", "plain" if SLIPWAY_SANDBOX else "json"),
    "level": env.str("SLIPWAY_LOG_LEVEL", "INFO"),
}
SLIPWAY_METRICS_TOKEN = os.environ.get("SLIPWAY_METRICS_TOKEN", "").strip()

# Sign-in

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"} for name in ("MinimumLength", "CommonPassword")
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "/"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
ACCOUNT_ADAPTER = "portal.accounts.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_UNIQUE_EMAIL = False
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_LOGOUT_REDIRECT_URL = LOGIN_URL
ACCOUNT_RATE_LIMITS = {"login": None, "login_failed": "20/5m/ip,5/5m/key"}
ALLAUTH_TRUSTED_PROXY_COUNT = env.int("SLIPWAY_TRUSTED_PROXIES", int(_url.scheme == "https"))
SOCIALACCOUNT_ADAPTER = "portal.accounts.adapters.ProviderAdapter"
SOCIALACCOUNT_PROVIDERS = provider.providers(os.environ)
SLIPWAY_OIDC_GROUPS_CLAIM = env.str("SLIPWAY_OIDC_GROUPS_CLAIM", "groups")
# Failed sign-ins are counted here: shared by every process, and there when Redis is not.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "slipway_cache",
        "OPTIONS": {"MAX_ENTRIES": 50_000},
    }
}

# REST API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "portal.accounts.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["jobs.api.throttling.RateLimit"],
    "DEFAULT_PARSER_CLASSES": [],  # jobs.api.inputs reads bodies
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "jobs.api.negotiation.AnyAccept",
    "DEFAULT_PAGINATION_CLASS": "jobs.api.paging.Pages",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "jobs.api.schema.AutoSchema",
    "EXCEPTION_HANDLER": "jobs.api.errors.handle",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Slipway",
    "DESCRIPTION": "Distributed training on Kubernetes. Make a token at [/accounts/tokens/](/accounts/tokens/).",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "ENUM_NAME_OVERRIDES": {"JobState": "jobs.api.schema.JOB_STATES"},
    "POSTPROCESSING_HOOKS": ["drf_spectacular.hooks.postprocess_schema_enums", "jobs.api.schema.add_components"],
}
SLIPWAY_API_RATE = env.int("SLIPWAY_API_REQUESTS_PER_MINUTE", 30_000)  # of one user; 0 for no limit

# Celery

REDIS_URL, CELERY_BROKER_USE_SSL = env.parsed_url(
    "REDIS_URL", "redis://127.0.0.1:6379/0", ["redis", "rediss"], redis_config
)
CELERY_BROKER_URL = REDIS_URL
CELERY_BROKER_TRANSPORT_OPTIONS = {
    "socket_timeout": stretched(5),
    "socket_connect_timeout": stretched(1),
    "health_check_interval": 10,
}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# Messages are only wake-ups, and beat repeats the ones that matter.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_DEFAULT_QUEUE = "attempts"
CELERY_TASK_ROUTES = {"jobs.tasks.schedule": {"queue": "schedule"}, "jobs.tasks.tick": {"queue": "schedule"}}
CELERY_DB_REUSE_MAX = 100_000  # or Celery connects anew for each task, which doubles its time
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BEAT_SCHEDULE = {
    name: {"task": f"jobs.tasks.{name}", "schedule": stretched(seconds), "options": {"expires": stretched(expires)}}
    for name, seconds, expires in [
        ("tick", 2, 10),
        ("sweep", 30, 30),
        ("advance_sweeps", 5, 5),
        ("sum_totals", 60, 60),
        ("expire", 3600, 3600),
    ]
}
