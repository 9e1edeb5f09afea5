"""A shop's tables in the source `sample`, and jobs to rehearse, run and undo on them."""

from console.kit.config import config_file
from console.kit.refusal import Refusal
from console.kit.ui.dashboard_card import Story
from splitter.sources import connections

STORY = Story(
    "A shop has 100,000 orders with their lines. Jobs update, delete and archive them.",
    "Run one, and undo it",
    "admin:engine_job_changelist",
    "component=table",
)
SOURCE = "sample"
ITEMS = """
    CREATE TABLE IF NOT EXISTS item (
        id bigint PRIMARY KEY, name text NOT NULL, price numeric(8, 2) NOT NULL CHECK (price > 0),
        version integer NOT NULL DEFAULT 0);
    INSERT INTO item
    SELECT n, 'Sample item ' || n,
           CASE WHEN n % 20000 = 0 THEN 0.5 ELSE 20 + abs(hashint4(n) % 18000) / 100.0 END
    FROM generate_series(1, 100000) AS n WHERE NOT EXISTS (SELECT FROM item);
    ANALYZE item
"""
ORDERS = """
    CREATE TABLE IF NOT EXISTS orders (
        id bigint PRIMARY KEY, created timestamptz NOT NULL, status text NOT NULL,
        country text NOT NULL, region text, version integer NOT NULL DEFAULT 0);
    CREATE TABLE IF NOT EXISTS order_line (
        order_id bigint REFERENCES orders, number integer, item_id bigint NOT NULL,
        quantity integer NOT NULL, PRIMARY KEY (order_id, number));
    CREATE INDEX IF NOT EXISTS orders_created ON orders (created);
    WITH new AS (
        INSERT INTO orders (id, created, status, country)
        SELECT n, date_trunc('minute', now()) - (100000 - n) * interval '20 minutes',
               CASE WHEN n % 25 = 0 THEN 'abandoned' WHEN n > 99000 THEN 'open' ELSE 'done' END,
               (ARRAY['de', 'fr', 'se', 'pt', 'jp'])[1 + abs(hashint4(n) % 5)]
        FROM generate_series(1, 100000) AS n WHERE NOT EXISTS (SELECT FROM orders) RETURNING id)
    INSERT INTO order_line
    SELECT id, number, 1 + id * number * 7919 % 100000, 1 + (id + number) % 4
    FROM new, generate_series(1, 1 + id % 2) AS number;
    ANALYZE orders, order_line
"""
TABLE_JOBS: dict[str, dict[str, object]] = {
    "Fill regions": {
        "action": "update",
        "where": "region IS NULL",
        "set": {"region": "upper(country)", "version": "version + 1"},
    },
    "Delete abandoned orders": {
        "action": "delete",
        "where": "status = 'abandoned'",
        "children": ["order_line"],
    },
    "Archive finished orders": {
        "action": "archive",
        "where": "status = 'done' AND created < now() - interval '2 years'",
        "children": ["order_line"],
    },
}
CHANGES = {
    "Backfill item versions": "version = version + 1",
    "Cut prices (five items fail)": "price = price - 1",
}


def load(servers: list[str]) -> None:
    if SOURCE not in connections.here():
        raise Refusal("The sample data source needs the embedded PostgreSQL.")
    with connections.connect(SOURCE) as connection:
        connection.execute(ITEMS)
        connection.execute(ORDERS)
    jobs = [
        {
            "name": name,
            "component": "statement",
            "chunk_size": 2000,
            "parameters": {
                "source": SOURCE,
                "select": "SELECT id FROM item",
                "statement": f"UPDATE item SET {change} WHERE id = ANY(:ids)",
            },
        }
        for name, change in CHANGES.items()
    ]
    on_orders = {"source": SOURCE, "table": "orders", "undo_days": 7}
    jobs += [
        {"name": name, "component": "table", "parameters": {**on_orders, **own}}
        for name, own in TABLE_JOBS.items()
    ]
    config_file.apply_new({"jobs": jobs})
