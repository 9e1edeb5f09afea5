"""Every page, over HTTP, with 1M rows in every area and 10,000 runs stored."""

import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import median
from urllib.parse import parse_qsl, urlencode, urlsplit

from django.conf import settings
from django.contrib import admin
from django.contrib.auth.models import User
from django.test import Client
from django.urls import reverse

from console.kit import sql
from console.kit.config import config_file
from console.site import demo
from loyalty.preferences import BATCH_SIZE
from sla.models import ServiceLevel
from splitter.assignment import demo as sales
from splitter.engine.models import Run
from splitter.engine.request import Request, Target
from splitter.engine.runs import control
from splitter.engine.start import distribute_data
from splitter.history.runs import sync
from splitter.planning.models import Cube
from splitter.planning.storage import table
from splitter.records.models import ObjectType
from tests.benchmarks import history, planning, sla
from tests.benchmarks.measure import report, settle, timed
from tests.support.cluster import ROOT, wait_for
from tests.support.crawl import crawl, kind_of, view_of
from tests.support.work import load

ROWS, RUNS, TARGET_MS, REPEATS = 1_000_000, 10_000, 200, 3
RECORDS = {"Account": 900_000, "Contact": 100_000}
BASELINE = "/password_change/done/"
LARGE = (
    "/records/record/",
    "/assignment/assignment/",
    "/assignment/change/",
    "/engine/run/",
    "/loyalty/",
    "/sla/",
    "/history/",
    "/planning/",
    "/kit/notification/",
)
SEARCHES = ["sample", "A012345", "nowhere"]

# Copies of a real run on two servers, a month of them. One in twenty has ten failed rows.
HISTORY = """
    CREATE TEMPORARY TABLE copies AS
    SELECT n * 1000::bigint AS shift, n %% 20 = 0 AS bad, (%(count)s - n) * interval '4 min' AS ago
    FROM generate_series(1, %(count)s) AS n;
    {copies}
    INSERT INTO engine_failure (run_id, kind, key, label, error)
    SELECT %(run)s + shift, 'row', n, 'A' || n, 'The row breaks the constraint price_above_zero.'
    FROM copies, generate_series(1, 10) AS n WHERE bad;
    UPDATE engine_run SET state = 'partial' WHERE id IN (SELECT run_id FROM engine_failure)
"""
# Every ticket has had an event and its notification, and four in five are resolved.
SLA_PAST = """
    INSERT INTO sla_event (assignment_id, type, number, due, urgency, reassigned, acted)
    SELECT id, 'goal', 1, goal, 30, '', false FROM sla_assignment
    WHERE service_level_id = %(level)s;
    INSERT INTO kit_notification (uuid, level, subject, body, path)
    SELECT gen_random_uuid(), 'info', key || ' has passed its goal', '', '' FROM sla_assignment
    WHERE service_level_id = %(level)s;
    UPDATE sla_assignment SET resolved = start + '1h', next_type = '', wake_at = NULL
    WHERE service_level_id = %(level)s AND id %% 5 > 0
"""
OF_RUN = "run_id = %(run)s"
OF_TASKS = f"task_id IN (SELECT id FROM engine_task WHERE {OF_RUN})"
PARTS = {
    "engine_run": "id = %(run)s",
    "engine_step": OF_RUN,
    "engine_task": OF_RUN,
    "engine_event": OF_RUN,
    "engine_attempt": OF_TASKS,
    "engine_chunk": OF_TASKS,
    "auditlog_logentry": "object_repr = 'Run ' || %(run)s",
}


def main(cluster, services):
    admin.autodiscover()
    store(cluster)
    with web() as port:
        times = measure(port)
    baseline, areas = times.pop(BASELINE), {}
    report("baseline: a page with only the menu", f"{baseline:.0f} ms")
    for address, ms in times.items():
        areas.setdefault(view_of(address), []).append((ms, address))
    for found in sorted(areas.values(), key=max):
        ms, address = max(found)
        others = f"; slowest of {len(found)}" * (len(found) > 1)
        report(address[:60], f"{ms:.0f} ms{others}")
    slow = {address: ms for address, ms in times.items() if ms >= TARGET_MS}
    report(f"median of {len(times)} pages", f"{median(times.values()):.0f} ms")
    report("slowest page", f"{max(times.values()):.0f} ms", f"{TARGET_MS} ms", not slow)
    for address, ms in slow.items():
        report(f"over: {address[:54]}", f"{ms:.0f} ms")


def store(cluster):
    """The demo in all areas, with more records. Real workers assign them."""
    sales.COUNTS |= RECORDS
    demo.offer_source()
    cluster.start(local=1, b=1)
    demo.load_once(lambda _: None)
    control.tune(Run.objects.last().pk, 0, "normal")
    for run in Run.objects.all():
        assert wait_for(run, 600, every=0.5).state == "succeeded"
    fill_the_other_areas()
    some = [Target("Contact", "id <= 'C002000'")]
    original = wait_for(distribute_data(Request("assignment", "Two servers", object_types=some)))
    copies = "".join(copying(table, condition) for table, condition in PARTS.items())
    values = {"run": original.pk, "count": RUNS - Run.objects.count()}
    sql.execute(HISTORY.format(copies=copies), values)
    settle()


def fill_the_other_areas():
    block = {"name": "Base", "program": "Rewards", "points": 100 * ROWS}
    config_file.apply(
        {
            "loyalty_programs": [{"name": "Rewards", "expiry_months": 12}],
            "point_blocks": [block],
            "service_levels": [sla.RULE],
            "sync_criteria": [history.CRITERIA],
            **planning.configuration(),
        }
    )
    lines = "".join(f"t{n},m{n % (ROWS // 10)},10\n" for n in range(ROWS))
    load("loyalty-transactions", f"id,member,points\n{lines}", set={"program": "Rewards"})
    BATCH_SIZE.set(5000)
    level = ServiceLevel.objects.get(name=sla.RULE["name"]).pk
    sql.execute(sla.GENERATE, {"level": level, "count": ROWS, "due": False})
    sql.execute(SLA_PAST, {"level": level})
    history.generate(ROWS)
    planning.fill(table(Cube.objects.get(name="Plan").shape), ROWS // 2)
    for request in [
        Request("loyalty"),
        sync.request_for(history.CRITERIA["name"]),
        Request("planning", parameters={"sequence": "Forecast"}),
    ]:
        # One of the demo's point blocks has run dry, so some of its transactions are rejected.
        assert wait_for(distribute_data(request), 600, every=0.5).state in ("succeeded", "partial")


def copying(table, condition):
    columns = sql.fetch(
        "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = %s",
        [table],
    )

    def copied(name, type):
        if name in ("id", "run_id", "step_id", "task_id"):
            return f"{name} + shift"
        if name == "uuid":
            return "gen_random_uuid()"
        return f'"{name}"' + " - ago" * type.startswith("timestamp")

    names = ", ".join(f'"{name}"' for name, _ in columns)
    values = ", ".join(copied(*column) for column in columns)
    return f"INSERT INTO {table} ({names}) SELECT {values} FROM copies, {table} WHERE {condition};"


@contextmanager
def web():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = [f"--bind=fd://{listener.fileno()}", "--no-control-socket", "--log-level=error"]
        command = [sys.executable, "-m", "gunicorn", "console.site.wsgi", *options]
        with subprocess.Popen(command, cwd=ROOT, pass_fds=[listener.fileno()]) as server:
            try:
                yield listener.getsockname()[1]
            finally:
                server.terminate()


def measure(port):
    """Each address's median, in milliseconds, after the request that finds its links."""
    client, times = Client(), {}
    user = User.objects.get_or_create(username="admin", is_superuser=True)[0]
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    token = "x" * 32
    cookies = f"{client.cookies.output([], '', ';')}; {settings.CSRF_COOKIE_NAME}={token}"
    headers = {
        "Cookie": cookies.strip(),
        "X-CSRFToken": token,
        "Content-Type": "application/x-www-form-urlencoded",
    }

    def request(address, body):
        with timed() as clock, closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST" if body else "GET", address, body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response, text, clock.seconds * 1000

    def fetch(address, body=None):
        # Not pages: exports, and the counts that a page offers because they take long.
        if "format=" in address or "_count=" in address or view_of(address) == "export":
            return ""
        response, text, _ = request(address, body)
        if response.status == 302:
            return f'<a href="{response.headers["Location"]}">'
        assert response.status == 200, address
        label = f"{address}?{body}" if body else address
        times[label] = median(request(address, body)[2] for _ in range(REPEATS))
        return text

    crawl(fetch, starts(), variant_of)
    accounts = ObjectType.objects.find("Account").pk
    for where in ("", "Country = 'France' AND Revenue > 5000"):
        fetch(reverse("matches", args=[accounts]), urlencode({f"t{accounts}-where": where}))
    return times


def starts():
    """What no link leads to first: the largest run, searches, descending orders."""
    largest = Run.objects.last().pk
    found = ["/", BASELINE, f"/runs/{largest}/", f"/runs/{largest}/again/"]
    found += [f"/runs/{largest}/{page}/" for page in ("changes", "undo")]
    changes, contacts = f"/assignment/change/?run={largest}", ObjectType.objects.find("Contact")
    found += [f"{changes}&{each}" for each in ["", "o=0", "person=1", "q=A012345"]]
    found += [f"{changes}&record__object_type__id__exact={contacts.pk}"]
    found += [f"/orders/search/?text={text}" for text in ("lantern", "germany", "C1234")]
    found += [
        "/orders/coverage/?enterprise=SHOP",
        "/orders/archive/?enterprise=SHOP&older_than=3000",
    ]
    for model, screen in admin.site._registry.items():
        if model.objects.count() >= RUNS:
            listing = reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
            found += [listing, *(f"{listing}?q={text}" for text in SEARCHES)]
            found += [f"{listing}?o=-{n}" for n in range(len(screen.list_display) + 1)]
    return found


def variant_of(address):
    """On the large tables, each order, page link and choice of a filter is timed, but people."""
    parts = urlsplit(address)
    large = parts.path.startswith(LARGE)
    values = [value for name, value in parse_qsl(parts.query) if large and "person" not in name]
    return kind_of(address), *values
