import os
import shutil

import pytest
from django.conf import settings
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection
from django.test import Client, TransactionTestCase
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis

from console.site.stack import postgres
from console.site.stack.embedded import embedded_servers
from splitter.engine.runs import wakeups
from tests.support.cluster import Cluster
from tests.support.snapshot import Snapshot

pytest_plugins = ["tests.splitter.sources.fixtures"]

hypothesis.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
hypothesis.load_profile("seeded")
admin.autodiscover()  # Tests that walk every screen list them before any URL is loaded.


@pytest.fixture(scope="session")
def services():
    # Writes still reach the system at each commit, which is all that a killed server needs.
    postgres.SETTINGS["fsync"] = "off"
    with embedded_servers(settings.HOME) as running:
        yield running


@pytest.fixture(scope="session")
def django_db_setup(services, django_db_blocker):
    with django_db_blocker.unblock():
        call_command("migrate", verbosity=0)
        snapshot = Snapshot()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TransactionTestCase, "_fixture_teardown", lambda _: snapshot.restore())
        yield
    with django_db_blocker.unblock():
        connection.close()


@pytest.fixture
def cluster(transactional_db, services):
    """Starts real workers, and ends them after the test."""
    started = Cluster()
    yield started
    started.close()
    if services.revive():
        pytest.fail("The test left PostgreSQL or Redis down.")
    wakeups.redis().flushall()


@pytest.fixture
def user_in(db):
    def make(group):
        user = User.objects.create_user(group.lower(), password="a password for tests")
        user.groups.add(Group.objects.get(name=group))
        return user

    return make


@pytest.fixture
def client_in(user_in):
    def log_in(group):
        client = Client()
        client.force_login(user_in(group), "django.contrib.auth.backends.ModelBackend")
        return client

    return log_in


@pytest.fixture
def administrator(client_in):
    return client_in("Administrator")


@pytest.fixture
def page(transactional_db, live_server, user_in, monkeypatch):
    """Chromium, logged in as an administrator. An error in its console fails the test."""
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    user_in("Administrator")
    # Playwright runs an event loop in this thread, though the tests stay synchronous.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        tab = browser.new_page(base_url=live_server.url, viewport={"width": 1440, "height": 1000})
        tab.errors = []
        tab.on("pageerror", lambda error: tab.errors.append(str(error)))
        tab.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
        tab.goto("/")
        tab.get_by_label("Username").fill("administrator")
        tab.locator("[name=password]").fill("a password for tests")
        tab.keyboard.press("Enter")
        tab.wait_for_selector("#dashboard")
        yield tab
        browser.close()
        connection.close()
    # htmx logs these two when a live preview drops its request for a newer one.
    superseded = ["htmx:afterRequest", "htmx:sendAbort"] * tab.errors.count("htmx:sendAbort")
    assert sorted(tab.errors) == sorted(superseded)
