"""Gathers the rows of a file that repeat an order's id: they are its lines."""

from console.kit import sql
from console.kit.files.table import BadRow
from splitter.imports.file_rows import FileRows

BETWEEN_LINES = " | "
OF_THE_ORDER = ["colony", "draft"]


def find(rows: FileRows) -> list[BadRow]:
    """Finds the orders that have several lines, and the lines that contradict an earlier one."""
    sql.execute("DROP TABLE IF EXISTS pg_temp.import_orders")
    several = sql.execute(
        """CREATE TEMPORARY TABLE import_orders ON COMMIT DROP AS
           SELECT enterprise, id, min(colony) <> max(colony) AS colony,
                  bool_or(draft) <> bool_and(draft) AS draft
           FROM import_rows GROUP BY enterprise, id HAVING count(*) > 1"""
    )
    sql.execute("ANALYZE import_orders")
    bad = []
    for field in filter(rows.has, OF_THE_ORDER if several else []):
        contradicts = f"""r.line IN (SELECT line FROM (
            SELECT line, own.{field} <> first_value(own.{field}) OVER same AS differs
            FROM import_rows own JOIN import_orders orders USING (enterprise, id)
            WHERE orders.{field} AND own.{field} IS NOT NULL
            WINDOW same AS (PARTITION BY enterprise, id ORDER BY line)) AS lines WHERE differs)"""
        bad += rows.where(contradicts, field, "differs from an earlier line of the same order")
    return bad


def gather(rows: FileRows) -> None:
    """Leaves one row for each order that `find` has found, with the date of its first line."""
    values = {
        "line": "min(line)",
        "order_date": "(array_agg(order_date ORDER BY line))[1]",
        "colony": "min(colony)",
        "draft": "bool_or(draft)",
        **{name: _joined(name) for name in rows.others},
    }
    ((lines, orders),) = sql.fetch(
        f"""WITH lines AS (
                DELETE FROM import_rows r USING import_orders orders
                WHERE r.enterprise = orders.enterprise AND r.id = orders.id RETURNING r.*),
            gathered AS (
                INSERT INTO import_rows (enterprise, id, {", ".join(values)})
                SELECT enterprise, id, {", ".join(values.values())}
                FROM lines GROUP BY enterprise, id RETURNING 1)
            SELECT (SELECT count(*) FROM lines), (SELECT count(*) FROM gathered)"""
    )
    rows.count -= lines - orders


def _joined(column: str) -> str:
    """Writes SQL for the value that all lines share, or else for each line's value in turn."""
    cell = f"""(coalesce({column}, '') COLLATE "C")"""
    return f"""CASE WHEN min({cell}) = max({cell}) THEN nullif(min({cell}), '')
               ELSE string_agg({cell}, '{BETWEEN_LINES}' ORDER BY line) END"""
