"""Table jobs on two slots with default settings, beside one statement, a loop and Celery.

`./run bench table [WORK,…] [ROWS] [ROUNDS] [LARGE]`. Each measurement has a fresh copy of the
tables. The contenders take turns, and medians are shown.
"""

import random
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median, quantiles
from uuid import UUID

from console.kit.config import config_file
from splitter.engine.models import Job, Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data, run_job, undo_run
from tests.benchmarks import alternatives
from tests.benchmarks.measure import peak_memory, report, timed
from tests.splitter.sources.support import second_cluster
from tests.support.cluster import wait_for

ORDERS = """
    CREATE TABLE orders AS
    SELECT {key} AS id, abs(hashint4(n) % 100000) AS customer,
           md5(n::text) || '@example.com' AS email,
           timestamptz '2020-01-01' + n * interval '1 min' AS created,
           (ARRAY['open', 'paid', 'done'])[1 + n % 3] AS status, 'de' AS country,
           NULL::text AS region, rpad('note', 30, '.') AS note
    FROM generate_series(1, {{rows}}) AS n;
    ALTER TABLE orders ADD PRIMARY KEY (id);
    CREATE INDEX ON orders (customer); CREATE INDEX ON orders (email);
    CREATE INDEX ON orders (created); CREATE INDEX ON orders (status)
"""
SERIAL, RANDOM = ORDERS.format(key="n::bigint"), ORDERS.format(key="md5(n::text)::uuid")
WITH_LINES = f"""{SERIAL};
    CREATE TABLE line AS SELECT id AS order_id, number, customer AS item, 9.99 AS price
    FROM orders, generate_series(1, 2) AS number ORDER BY 1, 2;
    ALTER TABLE line ADD PRIMARY KEY (order_id, number),
        ADD FOREIGN KEY (order_id) REFERENCES orders;
    CREATE SCHEMA archive;
    CREATE TABLE archive.orders (LIKE orders); CREATE INDEX ON archive.orders (id);
    CREATE TABLE archive.line (LIKE line); CREATE INDEX ON archive.line (order_id, number)
"""
TWO_INTEGERS = """
    CREATE TABLE orders AS SELECT n AS id, 0 AS value FROM generate_series(1, {rows}) AS n;
    ALTER TABLE orders ADD PRIMARY KEY (id)
"""
WIDE = """
    CREATE TABLE orders AS
    SELECT n AS id, md5(n::text) AS token, n % 977 AS shop, 'de' AS country, NULL::text AS region,
           repeat(md5(n::text), 14) AS body
    FROM generate_series(1, {rows}) AS n;
    ALTER TABLE orders ADD PRIMARY KEY (id);
    CREATE UNIQUE INDEX ON orders (token); CREATE INDEX ON orders (shop, id)
"""
PARTITIONED = """
    CREATE TABLE orders (id bigint PRIMARY KEY, account int, sku text, country text, region text)
    PARTITION BY HASH (id);
    CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 3, REMAINDER 0);
    CREATE TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 3, REMAINDER 1);
    CREATE TABLE orders_2 PARTITION OF orders FOR VALUES WITH (MODULUS 3, REMAINDER 2);
    INSERT INTO orders SELECT n, hashint4(n), left(md5(n::text), 12), 'de'
    FROM generate_series(1, {rows}) AS n;
    CREATE INDEX ON orders (account); CREATE INDEX ON orders (sku); CREATE INDEX ON orders (country)
"""
BY_MONTH = """
    CREATE TABLE orders (
        id bigint, day date, account int, sku text, country text, region text,
        PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    DO $$ BEGIN FOR n IN 0..35 LOOP EXECUTE format(
        'CREATE TABLE orders_%s PARTITION OF orders FOR VALUES FROM (%L) TO (%L)',
        n, date '2020-01-01' + 30 * n, date '2020-01-31' + 30 * n); END LOOP; END $$;
    INSERT INTO orders
    SELECT n, date '2020-01-01' + (n * 1079.0 / {rows})::int,
           hashint4(n), left(md5(n::text), 12), 'de'
    FROM generate_series(1, {rows}) AS n;
    CREATE INDEX ON orders (account); CREATE INDEX ON orders (sku); CREATE INDEX ON orders (country)
"""
ARCHIVE = """
    WITH gone AS (DELETE FROM orders WHERE {rows} RETURNING *),
         lines AS (DELETE FROM line USING gone WHERE order_id = id RETURNING line.*),
         copied AS (INSERT INTO archive.line TABLE lines)
    INSERT INTO archive.orders TABLE gone
"""
BATCH_SIZES = (10_000, 50_000)
FOOTPRINT = """
    SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint, sum(pg_total_relation_size(oid))::bigint
    FROM pg_class WHERE relkind = 'r' AND relname LIKE 'orders%' AND pg_table_is_visible(oid)
"""


@dataclass
class Work:
    title: str
    tables: str
    job: dict
    statement: str
    left: str
    """Selects any row that has not been done."""
    most: float
    """The target, as our time over the fastest other's."""
    by_statement: bool = False


def update(title, tables, column, value, where, most, **options):
    job = {"action": "update", "where": where, "set": {column: value}}
    statement = f"UPDATE orders SET {column} = {value} WHERE {{rows}} AND {where}"
    return Work(title, tables, job, statement, f"orders WHERE {where}", most, **options)


def fill(title, tables, most, **options):
    return update(title, tables, "region", "upper(country)", "region IS NULL", most, **options)


DELETE = {"action": "delete", "where": "true"}
WORKS = {
    "fill": fill("Filling an unindexed column", SERIAL, 0.33, by_statement=True),
    "wide": fill("The same on wide rows with two more indexes", WIDE, 0.5, by_statement=True),
    "partitioned": fill("The same on three partitions", PARTITIONED, 0.5, by_statement=True),
    "composite": fill("The same by number and date, on 36 partitions", BY_MONTH, 0.5),
    "indexed": update(
        "Changing an indexed column", SERIAL, "status", "'old'", "status <> 'old'", 1.1
    ),
    "delete": Work("Deleting", SERIAL, DELETE, "DELETE FROM orders WHERE {rows}", "orders", 1.1),
    "archive": Work(
        "Archiving, with two children each",
        WITH_LINES,
        {**DELETE, "action": "archive", "children": ["line"]},
        ARCHIVE,
        "orders",
        1.1,
    ),
    "uuid": fill("Filling, with UUID keys", RANDOM, 1.1),
    "integers": update("A table of two integers", TWO_INTEGERS, "value", "1", "value = 0", 1.1),
}


@dataclass
class Figures:
    seconds: float
    wal: float
    growth: float


def main(cluster, services, names="", rows="1000000", rounds="3", large="10000000"):
    rows, rounds, large = int(rows), int(rounds), int(large)
    names = names.split(",") if names else [*WORKS, "listed", "live", "large"]
    with second_cluster() as shop, alternatives.other_workers() as queues:
        worker = cluster.start({"LOADSPLITTER_SOURCE_SHOP": shop.url}, local=2)
        for work in (WORKS[name] for name in names if name in WORKS):
            make(shop, work, rows)
            compare(shop, work, contenders(work, rows, queues["Celery"]), rounds)
        if "listed" in names:
            by_a_list(shop, rows)
        if "live" in names:
            beside_an_application(shop, rows)
        if "large" in names:
            at_a_larger_size(shop, worker, rows, large)


def make(shop, work, rows):
    shop.reset()
    shop.sql(work.tables.format(rows=rows))
    alternatives.save_as_template(shop)


def contenders(work, rows, celery):
    found = {"table": partial(table_job, work)}
    if work is WORKS["fill"]:
        found["table, with undo"] = partial(table_job, work, undo_days=7)
    for size in BATCH_SIZES:
        keys = ranges(work, rows, size)
        found[f"a loop, {size:,} keys a commit"] = partial(
            alternatives.loop, statement=work.statement, ranges=keys
        )
    if work.by_statement:
        found["statement"] = partial(statement_job, work)
        found["one plain UPDATE"] = partial(plain, work)
        batch = work.statement.format(rows="id = ANY(%s::bigint[])")
        for size in BATCH_SIZES:
            found[f"Celery, {size:,} ids a job"] = partial(
                alternatives.by_hand, send=celery, size=size, statement=batch, table="orders"
            )
    return found


def ranges(work, rows, size):
    if work.tables != RANDOM:
        return [(first, first + size - 1) for first in range(1, rows + 1, size)]
    width = -(-(2**128) * size // rows)
    return [
        (UUID(int=first), UUID(int=min(first + width, 2**128) - 1))
        for first in range(0, 2**128, width)
    ]


def compare(shop, work, contenders, rounds):
    taken = defaultdict(list)
    for _ in range(rounds):
        for name, contender in contenders.items():
            taken[name].append(measure(shop, work, contender))
    print(f" {work.title}")
    found = {}
    for name, each in taken.items():
        found[name] = one = Figures(
            *map(median, zip(*(vars(one).values() for one in each), strict=True))
        )
        report(
            name, f"{one.seconds:.2f} s, {one.wal / 2**20:,.0f} MB of WAL, grown {one.growth:.0%}"
        )
    ours = {name: found.pop(name) for name in ("table", "statement") if name in found}
    if with_undo := found.pop("table, with undo", None):
        ratio = with_undo.seconds / ours["table"].seconds
        report("with undo, against without", f"{ratio:.2f}×", "1.5×", ratio <= 1.5)
    fastest, least_wal = (
        min(vars(each)[name] for each in found.values()) for name in ("seconds", "wal")
    )
    for name, one in ours.items():
        ratio = one.seconds / fastest
        report(
            f"{name} against the fastest other",
            f"{ratio:.2f}×",
            f"{work.most}×",
            ratio <= work.most,
        )
        if work.by_statement:
            report(
                "  its WAL against their least",
                f"{one.wal / least_wal:.0%}",
                "60%",
                one.wal <= 0.6 * least_wal,
            )
            report("  its growth", f"{one.growth:.0%}", "20%", one.growth <= 0.2)


def measure(shop, work, contender):
    alternatives.copy_the_template(shop)
    ((position, size),) = shop.sql(FOOTPRINT)
    seconds = contender(shop)
    ((later_position, later_size),) = shop.sql(FOOTPRINT)
    assert not shop.sql(f"SELECT FROM {work.left} LIMIT 1")
    return Figures(seconds, later_position - position, later_size / size - 1)


def table_job(work, shop, **further):
    return seconds_of(
        Request("table", parameters={"source": "shop", "table": "orders", **work.job, **further})
    )


def statement_job(work, shop):
    parameters = {
        "source": "shop",
        "select": f"SELECT id FROM {work.left}",
        "statement": work.statement.format(rows="id = ANY(:ids)"),
    }
    return seconds_of(Request("statement", parameters=parameters))


def seconds_of(request):
    return seconds_of_run(distribute_data(request))


def seconds_of_run(run):
    run = wait_for(run, 3600, every=0.5)
    assert run.state == "succeeded", run.error
    return run.seconds


def plain(work, shop):
    with timed() as clock:
        shop.sql(work.statement.format(rows="true"))
    return clock.seconds


def by_a_list(shop, rows):
    print(" Filling the rows of a list that is the job's input, once")
    make(shop, work := WORKS["fill"], rows)
    unlisted = measure(shop, work, partial(table_job, work)).seconds
    report("without a list", f"{unlisted:.2f} s")
    for column, count in [("id", rows), ("customer", 100_000)]:
        given = {"source": "shop", "table": "orders", **work.job}
        given["where"] += f" AND {column} = ANY(:wanted)"
        job = {"name": column, "component": "table", "parameters": given}
        config_file.apply({"jobs": [{**job, "inputs": {"wanted": "integer[]"}}]})
        first = 1 if column == "id" else 0
        wanted = random.Random(count).sample(range(first, first + count), count)
        start = partial(run_job, Job.objects.get(name=column), inputs={"wanted": wanted})
        seconds = measure(shop, work, lambda _, start=start: seconds_of_run(start())).seconds
        report(f"{count:,} values of {column}", f"{seconds:.2f} s, {seconds / unlisted:.2f}×")


def beside_an_application(shop, rows):
    print(" Beside other work, once")
    for name in ("archive", "indexed", "fill"):
        make(shop, work := WORKS[name], rows)
        alternatives.copy_the_template(shop)
        with application(shop, rows) as waits:
            table_job(work, shop, undo_days=7)
        wait = quantiles(waits, n=100)[-1]
        figure = f"{wait:.3f} s; the longest {max(waits):.3f} s, of {len(waits):,}"
        report(f"{name}, with undo: an application's 99th percentile wait", figure, "1 s", wait < 1)
        report("  undoing it", f"{seconds_of_run(undo_run(Run.objects.first())):.1f} s")

    def behind_a_long_transaction(shop):
        with shop.connect() as other:
            other.execute("SELECT pg_current_xact_id()")
            return table_job(work, shop)

    for name, contender in {
        "alone": partial(table_job, work),
        "behind a long transaction": behind_a_long_transaction,
    }.items():
        one = measure(shop, work, contender)
        report(
            f"fill, {name}",
            f"{one.seconds:.2f} s, {one.wal / 2**20:,.0f} MB of WAL, grown {one.growth:.0%}",
        )


@contextmanager
def application(shop, rows):
    """Eight users each update a random row forty times a second. Yields how long each one took."""
    waits, stop = [], threading.Event()

    def use(seed):
        chance = random.Random(seed)
        with shop.connect(autocommit=True) as connection:
            while not stop.wait(0.025):
                with timed() as clock:
                    connection.execute(
                        "UPDATE orders SET note = 'edited' WHERE id = %s", [chance.randint(1, rows)]
                    )
                waits.append(clock.seconds)

    users = [threading.Thread(target=use, args=[seed]) for seed in range(8)]
    for user in users:
        user.start()
    try:
        yield waits
    finally:
        stop.set()
        for user in users:
            user.join()


def at_a_larger_size(shop, worker, rows, large):
    work, found = WORKS["fill"], {}
    for count in (rows, large):
        make(shop, work, count)
        with peak_memory(lambda: worker.family) as peak:
            found[count] = measure(shop, work, partial(table_job, work))
    ((size, cache),) = shop.sql(
        "SELECT pg_size_pretty(pg_table_size('orders')), current_setting('shared_buffers')"
    )
    print(f" {large:,} rows, once: a table of {size}, and a cache of {cache}")
    ratio = (found[large].seconds / large) / (found[rows].seconds / rows)
    report("filling", f"{found[large].seconds:.1f} s, grown {found[large].growth:.0%}")
    report(f"time per row, against {rows:,} rows", f"{ratio:.2f}×", "flat", ratio < 1.25)
    report("largest worker process", f"{peak.mb:.0f} MB", "300 MB", peak.mb < 300)
