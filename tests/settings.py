"""The product's settings, on a throw-away home that the tests' own workers inherit."""

import atexit
import os
import shutil
import tempfile

# Each process of a parallel test run has servers of its own.
OWNER = os.environ.get("PYTEST_XDIST_WORKER", "main")

if os.environ.get("LOADSPLITTER_TEST_OWNER") != OWNER:
    for name in [*os.environ]:
        if name.startswith("LOADSPLITTER_") or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    home = tempfile.mkdtemp(prefix="loadsplitter test ", dir="/tmp")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ.update(LOADSPLITTER_TEST_OWNER=OWNER, LOADSPLITTER_HOME=home)
    os.environ["LOADSPLITTER_HEARTBEAT_SECONDS"] = os.environ.get("TEST_HEARTBEAT_SECONDS", "0.4")
    os.environ["DJANGO_SETTINGS_MODULE"] = __name__
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command compiles the product anew.

from console.site.settings import *  # noqa: F403
from console.site.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.support.counting"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Or every test client would first index all static files.
