"""History Mass Sync on two slots, beside bare SQL that makes the same writes.

`./run bench history [ORDERS [no-baseline]]`
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from console.kit import sql
from console.kit.config import config_file
from splitter.engine.runs.summary import find_run
from splitter.engine.start import distribute_data
from splitter.history.index.words import WORDS
from splitter.history.models import Enterprise, Entry, Staged
from splitter.history.runs import sync
from tests.benchmarks.measure import peak_memory, report, settle, timed

SLOTS = 2
# Ten years of orders in date order, in four colonies. Hashes keep them the same in every run.
GENERATE = """
    INSERT INTO history_liveorder (key, enterprise, order_date, colony, document)
    SELECT 'SO' || (10000000 + n), 'SHOP',
           timestamptz '2010-01-02Z' + interval '3640 days' * (n::float / %(count)s),
           'colony' || n %% 4,
           jsonb_build_object(
               'customer', 'C' || abs(hashint4(n) %% 200000),
               'country', (ARRAY['United Kingdom', 'Germany', 'France', 'Spain', 'Norway'])
                          [1 + abs(hashint4(-n) %% 5)],
               'lines', (1 + abs(hashint4(n * 3) %% 40))::text,
               'amount', round(abs(hashint4(n * 7) %% 100000) / 100.0, 2)::text)
    FROM generate_series(1, %(count)s) AS n
"""
BARE = f"""
    WITH indexed AS (
        INSERT INTO history_entry (order_id, order_date, version, index_name, enterprise, words)
        SELECT id, order_date, version, 'orders', enterprise, {WORDS}::tsvector
        FROM history_liveorder WHERE id > %s AND id <= %s AND NOT draft
        RETURNING order_id, version)
    INSERT INTO history_staged (order_id, version, index_name, run_id)
    SELECT order_id, version, 'orders', 0 FROM indexed
"""
CRITERIA = {
    "name": "Everything",
    "enterprise_code": "SHOP",
    "save_index_name": "orders",
    "sync_from_year": "2010",
    "sync_to_year": "2019",
}
PAGES = {
    "coverage": "/orders/coverage/?enterprise=SHOP",
    "archive preview": "/orders/archive/?enterprise=SHOP&older_than=4000",
}


def main(cluster, services, orders="2000000", *options):
    if not (orders.isdecimal() and int(orders) >= 1000 and set(options) <= {"no-baseline"}):
        raise SystemExit("Use: ./run bench history [ORDERS [no-baseline]], with 1000 or more.")
    count = int(orders)
    generate(count)
    config_file.apply({"sync_criteria": [CRITERIA]})
    bare = None if options else count / bare_seconds(count)
    empty()
    worker = cluster.start(local=SLOTS)
    with peak_memory(lambda: worker.family) as peak:
        run, samples = watch(distribute_data(sync.request_for("Everything")))
    assert (run.state, run.done) == ("succeeded", count)
    assert Staged.objects.count() == Entry.objects.count() == count
    rate = count / run.seconds
    report(
        f"sync of {count:,} orders on {SLOTS} slots", f"{run.seconds:.1f} s, {rate:,.0f} a second"
    )
    if bare:
        report(f"bare INSERT … SELECT on {SLOTS} connections", f"{bare:,.0f} a second")
        report("sync against the bare SQL", f"{rate / bare:.0%}", "85%", rate >= 0.85 * bare)
    marks = [reached(samples, count * n / 10) for n in range(11)]
    tenths = [later - earlier for earlier, later in pairwise(marks)]
    report("seconds for each tenth", " ".join(f"{each:.1f}" for each in tenths))
    pace = tenths[0] / tenths[-1]
    report("the last tenth's speed against the first's", f"{pace:.0%}", "70%", pace >= 0.7)
    report("largest worker process", f"{peak.mb:.0f} MB", "300 MB", peak.mb < 300)
    time_the_pages(count)


def generate(count):
    Enterprise.objects.get_or_create(code="SHOP")
    sql.execute(GENERATE, {"count": count})


def time_the_pages(count):
    client = Client(headers={"Host": "localhost"})
    user = User.objects.create(username="admin", is_superuser=True)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    client.get("/")
    for name, address in PAGES.items():
        with timed() as clock:
            assert client.get(address).status_code == 200
        report(f"{name} of {count:,} orders", f"{clock.seconds:.2f} s", "1 s", clock.seconds <= 1)


def empty():
    sql.execute("TRUNCATE history_entry, history_staged")
    settle()


def bare_seconds(count):
    """One statement for each slot, all at once: the most that two cores can do."""

    def insert(part):
        try:
            sql.execute(BARE, [count * part // SLOTS, count * (part + 1) // SLOTS])
        finally:
            connection.close()

    empty()
    with timed() as clock, ThreadPoolExecutor(SLOTS) as pool:
        list(pool.map(insert, range(SLOTS)))
    assert Staged.objects.count() == count
    return clock.seconds


def watch(run):
    """The ended run, and samples of time and orders done."""
    samples = []
    while True:
        run = find_run(run.pk)
        samples.append((time.perf_counter(), run.done))
        if run.is_at_rest:
            return run, samples
        time.sleep(0.2)


def reached(samples, done):
    """The clock starts with the first batch, so reading a round does not slow the first tenth."""
    for (began, before), (ended, after) in pairwise(samples):
        if before <= done <= after and before < after:
            return began + (ended - began) * (done - before) / (after - before)
    raise AssertionError(f"The run never reached {done}.")
