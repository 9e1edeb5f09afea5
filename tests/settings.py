"""The product's settings, on a throw-away home that the tests' own workers inherit."""

import atexit
import os
import shutil
import tempfile

if "LOADSPLITTER_TEST_HOME" not in os.environ:
    for name in [*os.environ]:
        if name.startswith("LOADSPLITTER_") or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    home = tempfile.mkdtemp(prefix="loadsplitter test ", dir="/tmp")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    os.environ["LOADSPLITTER_TEST_HOME"] = os.environ["LOADSPLITTER_HOME"] = home
    os.environ["LOADSPLITTER_HEARTBEAT_SECONDS"] = os.environ.get("TEST_HEARTBEAT_SECONDS", "0.4")
    os.environ["DJANGO_SETTINGS_MODULE"] = __name__

from console.site.settings import *  # noqa: F403
from console.site.settings import INSTALLED_APPS

INSTALLED_APPS = [*INSTALLED_APPS, "tests.support.counting"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
