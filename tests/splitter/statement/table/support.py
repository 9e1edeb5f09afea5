"""A shop with orders and their children, and shorthand for table jobs on it."""

from splitter.engine.request import Request
from splitter.engine.start import distribute_data, undo_run
from tests.support.work import exported, work

ORDERS = """
    CREATE TABLE customer (id int PRIMARY KEY);
    CREATE TABLE orders (
        id bigint PRIMARY KEY, customer_id int REFERENCES customer, status text DEFAULT 'done',
        version int NOT NULL DEFAULT 0 CHECK (version < 100), region text);
    CREATE TABLE line (
        order_id bigint REFERENCES orders ON DELETE CASCADE, number int,
        amount numeric DEFAULT 1.50, PRIMARY KEY (order_id, number));
    CREATE TABLE remark (
        order_id bigint, number int, text text, FOREIGN KEY (order_id, number) REFERENCES line);
    CREATE INDEX ON remark (order_id);
    INSERT INTO customer SELECT generate_series(0, 4);
    INSERT INTO orders (id, customer_id) SELECT n, n % 5 FROM generate_series(1, {count}) AS n;
    INSERT INTO line SELECT id, number FROM orders, generate_series(1, 2) AS number;
    INSERT INTO remark SELECT order_id, number, 'twice' FROM line, generate_series(1, 2)
    WHERE number = 1 AND order_id % 2 = 0
"""
FAMILY = ("orders", "line", "remark")
WITH_CHILDREN = {"where": "status = 'done'", "children": ["line", "remark"], "undo_days": 7}
JOBS = {
    "update": {
        "action": "update",
        "where": "status = 'done'",
        "set": {"version": "version + 1"},
        "undo_days": 7,
    },
    "delete": {"action": "delete", **WITH_CHILDREN},
    "archive": {"action": "archive", **WITH_CHILDREN},
    "archive elsewhere": {"action": "archive", "to_source": "vault", **WITH_CHILDREN},
}


def add_orders(shop, count=30):
    shop.sql(ORDERS.format(count=count))


def request(job="update", engine=None, **given):
    parameters = {"source": "shop", "table": "orders", **JOBS[job], **given}
    return Request("table", parameters=parameters, **{"chunk_size": 10, **(engine or {})})


def start(job="update", engine=None, **given):
    return distribute_data(request(job, engine, **given))


def run_job(job="update", engine=None, **given):
    return work(start(job, engine, **given))


def undo(run):
    return work(undo_run(run))


def contents(database, tables=FAMILY, schema="public"):
    """Each table's rows as sorted texts. A table that does not exist has none."""
    found = {table: [] for table in tables}
    with database.connect(options="-c extra_float_digits=3") as connection:
        for table in tables:
            name = f"{schema}.{table}"
            if connection.execute("SELECT to_regclass(%s)", [name]).fetchone() != (None,):
                rows = connection.execute(f"SELECT ROW(t.*)::text FROM {name} AS t")
                found[table] = sorted(row for (row,) in rows)
    return found


def archived(shop, vault, tables=FAMILY):
    """What both sources hold in their schema `archive`."""
    here, there = contents(shop, tables, "archive"), contents(vault, tables, "archive")
    return {table: sorted(here[table] + there[table]) for table in tables}


def together(one, other):
    return {table: sorted(one[table] + other[table]) for table in one}


def listed(run):
    return {each["id"]: each["error"] for each in exported("failures", run)}


EMPTY = {table: [] for table in FAMILY}
