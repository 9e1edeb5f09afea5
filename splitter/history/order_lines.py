"""Gathers the rows of a file that repeat an order's id: they are its lines."""

from console.kit import sql
from console.kit.files.table import BadRow
from console.kit.refusal import quote
from splitter.imports.file_rows import FileRows

BETWEEN_LINES = " | "
OF_THE_ORDER = ["colony", "draft"]


def find(rows: FileRows) -> list[BadRow]:
    """Finds the orders that have several lines, and the lines that are bad within their order."""
    sql.execute("DROP TABLE IF EXISTS pg_temp.import_orders")
    several = sql.execute(
        """CREATE TEMPORARY TABLE import_orders ON COMMIT DROP AS
           SELECT enterprise, id, min(colony) <> max(colony) AS colony,
                  bool_or(draft) <> bool_and(draft) AS draft
           FROM import_rows GROUP BY enterprise, id HAVING count(*) > 1"""
    )
    sql.execute("ANALYZE import_orders")
    undated = sql.fetch(
        """SELECT line FROM import_rows r
           WHERE order_date IS NULL
             AND NOT EXISTS (SELECT FROM unnest(%s::text[]) AS skipped WHERE skipped = r.id)
             AND NOT EXISTS (SELECT FROM import_rows dated WHERE dated.order_date IS NOT NULL
                             AND dated.enterprise = r.enterprise AND dated.id = r.id)""",
        # Their date may be on the line that could not be read.
        [list(rows.skipped_ids)],
    )
    bad = [BadRow(line, "order_date", "a value is required") for (line,) in undated]
    for field in filter(rows.has, OF_THE_ORDER if several else []):
        contradicts = f"""r.line IN (SELECT line FROM (
            SELECT line, own.{field} <> first_value(own.{field}) OVER same AS differs
            FROM import_rows own JOIN import_orders orders USING (enterprise, id)
            WHERE orders.{field} AND own.{field} IS NOT NULL
            WINDOW same AS (PARTITION BY enterprise, id ORDER BY line)) AS lines WHERE differs)"""
        bad += rows.where(contradicts, field, "differs from an earlier line of the same order")
    return bad


def beside_bad_ones(rows: FileRows, bad: list[BadRow]) -> list[BadRow]:
    """Finds the other lines of orders that have a bad one. Alone, they would replace the whole.

    Of a line that could not be read only the id is known, which then counts in every enterprise.
    """
    if not (bad or rows.skipped_ids):
        return []
    found = sql.fetch(
        """WITH bad AS (SELECT * FROM import_rows JOIN unnest(%s::int[]) AS line USING (line))
           SELECT line, id FROM import_rows JOIN unnest(%s::text[]) AS id USING (id)
           UNION SELECT r.line, id FROM import_rows r JOIN bad USING (enterprise, id)
           EXCEPT SELECT line, id FROM bad""",
        [sql.array({row.line for row in bad}), list(rows.skipped_ids)],
    )
    return [BadRow(line, "id", f"another line of {quote(id)} is bad") for line, id in found]


def gather(rows: FileRows) -> None:
    """Leaves one row for each order that `find` has found, with its first date in the file."""
    values = {
        "line": "min(line)",
        "order_date": "(array_agg(order_date ORDER BY order_date IS NULL, line))[1]",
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
    """Writes SQL for the value that all lines share, or else for each line's value in turn.

    It is trimmed as a file's cell is, so that an export imports as unchanged.
    """
    cell = f"""(coalesce({column}, '') COLLATE "C")"""
    return f"""CASE WHEN min({cell}) = max({cell}) THEN nullif(min({cell}), '')
               ELSE btrim(string_agg({cell}, '{BETWEEN_LINES}' ORDER BY line)) END"""
