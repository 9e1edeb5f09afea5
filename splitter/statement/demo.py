"""A shop's table in the source `sample`, and two jobs to rehearse and run on it."""

from console.kit.config import config_file
from console.kit.refusal import Refusal
from console.kit.ui.dashboard_card import Story
from splitter.sources import connections

STORY = Story(
    "Two jobs update 100,000 shop items. In one, five items break a constraint.",
    "Run one, and see what fails",
    "admin:engine_job_changelist",
    "component=statement",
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
CHANGES = {
    "Backfill item versions": "version = version + 1",
    "Cut prices (five items fail)": "price = price - 1",
}


def load(servers: list[str]) -> None:
    if SOURCE not in connections.here():
        raise Refusal("The sample data source needs the embedded PostgreSQL.")
    with connections.connect(SOURCE) as connection:
        connection.execute(ITEMS)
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
    config_file.apply_new({"jobs": jobs})
