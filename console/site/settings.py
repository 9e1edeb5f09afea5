import gc
from importlib.metadata import distribution
from io import StringIO
from pathlib import Path

import django_stubs_ext
import environ

from console.site.sso.provider import Provider
from console.site.stack import postgres, redis
from console.site.stack.home import Home

django_stubs_ext.monkeypatch()
# At Python's usual 700, looking for cycles took a third of a chunk's time.
gc.set_threshold(100_000)

HOME = Home.from_environment()
env = environ.Env()
env.read_env(StringIO(HOME.variables()))

SITE = Path(__file__).resolve().parent
# A wheel carries the templates and static files inside this package; a checkout, at its top.
ASSETS = SITE if (SITE / "templates").is_dir() else SITE.parent.parent

DEBUG = False
SECRET_KEY = env.str("LOADSPLITTER_SECRET_KEY", "") or HOME.secret
ALLOWED_HOSTS = env.list("LOADSPLITTER_HOSTS", default=["127.0.0.1", "localhost", "[::1]"])
ROOT_URLCONF = "console.site.urls"
TIME_ZONE = env.str("LOADSPLITTER_TIME_ZONE", "UTC")
USE_I18N = False
FORMAT_MODULE_PATH = "console.site.formats"

INSTALLED_APPS = [
    "console.site.apps.SiteConfig",
    "console.kit",
    "splitter.engine",
    "splitter.sources",
    "splitter.imports",
    "splitter.records",
    "splitter.assignment",
    "splitter.statement",
    "splitter.history",
    "splitter.planning",
    "loyalty",
    "sla",
    "splitter.links",
    "unfold.apps.BasicAppConfig",
    "console.site.apps.ConsoleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_tables2",
    "auditlog",
    "axes",
]
MIDDLEWARE = [
    "console.site.web.proxy.find_the_client",
    "console.site.web.api_errors.errors_as_json",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "console.site.web.nul.refuse_nul",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "console.kit.audit.ActorMiddleware",
    "axes.middleware.AxesMiddleware",
]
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
            ],
        },
    }
]
STATIC_URL = "/static/"
# Ninja is no installed app, because every command would then wait for it to be imported.
STATICFILES_DIRS = [ASSETS / "static", distribution("django-ninja").locate_file("ninja/static")]
WHITENOISE_USE_FINDERS = True

# Servers

EMBEDDED_DATABASE = not env.str("DATABASE_URL", "")
EMBEDDED_QUEUE = not env.str("REDIS_URL", "")
DATABASES = {"default": env.db_url_config(env.str("DATABASE_URL", "") or postgres.url(HOME))}
# For the console's database and for data sources, where the URL says nothing else.
CONNECTION_DEFAULTS = {
    "application_name": "loadsplitter",
    # A cut network must end in an error, not in a worker that waits for ever.
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,  # Keep-alives are not sent while data waits to be acknowledged.
}
DATABASES["default"]["OPTIONS"] = CONNECTION_DEFAULTS | DATABASES["default"].get("OPTIONS", {})
# `dbshell` heeds these two only here, and would otherwise open the system's own PostgreSQL.
for name in {"host", "port"} & DATABASES["default"]["OPTIONS"].keys():
    DATABASES["default"][name.upper()] = DATABASES["default"]["OPTIONS"].pop(name)
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
RQ_QUEUES = {"default": {"URL": env.str("REDIS_URL", "") or redis.url(HOME)}}

# The user's own modules, which register components and actions.
USER_MODULES = env.list("LOADSPLITTER_MODULES", default=[])

# The engine's other intervals are multiples of this one: see splitter/engine/timing.py.
HEARTBEAT_SECONDS = env.float("LOADSPLITTER_HEARTBEAT_SECONDS", 2.0)

# Logins

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
SSO_PROVIDER = Provider.from_environment()
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
# Browsers share cookies between the ports of a host, and so with any other Django site on it.
SESSION_COOKIE_NAME = "loadsplitter_session"
CSRF_COOKIE_NAME = "loadsplitter_csrf"
BEHIND_TLS_PROXY = env.bool("LOADSPLITTER_BEHIND_TLS_PROXY", False)
if BEHIND_TLS_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # Subdomains and preloading bind hosts that are not ours to decide for.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = 0.25
# By address alone, one person's typing errors would lock out everyone behind the same proxy.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "site/locked_out.html"
AXES_ENABLE_ADMIN = False

# Screens

DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
DJANGO_TABLES2_TEMPLATE = "kit/table.html"
UNFOLD = {
    "SITE_TITLE": "Loadsplitter",
    "SITE_HEADER": "Loadsplitter",
    "SITE_SYMBOL": "call_split",
    "SITE_URL": None,
    "SHOW_HISTORY": lambda request: request.user.has_perm("auditlog.view_logentry"),
    "SHOW_VIEW_ON_SITE": False,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": "/static/icon.svg"}],
    "STYLES": ["/static/console.css"],
    "SCRIPTS": ["/static/console.js", "/static/forms.js"],
    "SIDEBAR": {"navigation": "console.kit.menu.navigation"},
    "COLORS": {
        "primary": {
            str(weight): f"oklch({lightness}% {chroma} 258)"
            for weight, lightness, chroma in [
                (50, 97, 0.014),
                (100, 93, 0.032),
                (200, 88, 0.06),
                (300, 81, 0.1),
                (400, 73, 0.14),
                (500, 66, 0.17),
                (600, 52, 0.19),
                (700, 46, 0.18),
                (800, 40, 0.15),
                (900, 35, 0.12),
                (950, 27, 0.09),
            ]
        }
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"splitter": {"level": "INFO"}, "sqlglot": {"level": "CRITICAL"}},
}
