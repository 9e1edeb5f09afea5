from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.files.text import fold
from console.kit.refusal import Refusal, unknown
from console.kit.wording import counted
from splitter.history import order_lines, outdated, store
from splitter.history.models import Heading, Order
from splitter.history.models.orders import MAX_CODE
from splitter.imports.exporting import FETCHED
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows, analyze
from splitter.imports.kind_registry import Comparable, Kind, Only, register
from splitter.imports.reading.columns import no_column

MAX_CODES = 1000
FIELDS = ["id", "enterprise", "order_date", "colony", "draft"]

# A changed order leaves the archive. Its old staging comes along, to say which index holds it.
RESTORE = """
    WITH restored AS (
        DELETE FROM history_archivedorder stored USING ({incoming}) AS excluded
        WHERE stored.key = excluded.key AND stored.enterprise = excluded.enterprise AND {differs}
        RETURNING stored.*),
    staged AS (
        INSERT INTO history_staged (order_id, version, index_name)
        SELECT id, version, index_name FROM restored)
    INSERT INTO history_liveorder
        (id, key, enterprise, order_date, colony, draft, document, version)
    SELECT id, key, enterprise, order_date, colony, draft, document, version FROM restored
"""
# A new version is what makes an order pending again. Its exception was about the old one.
UPDATE = """
    WITH saved AS (
        UPDATE history_liveorder stored
        SET (order_date, colony, draft, document, version) = ({merged}, stored.version + 1)
        FROM ({incoming}) AS excluded
        WHERE stored.key = excluded.key AND stored.enterprise = excluded.enterprise AND {differs}
        RETURNING stored.id),
    cleared AS (DELETE FROM history_indexexception WHERE order_id IN (SELECT id FROM saved))
    SELECT count(*) FROM saved
"""
# A statement of its own. Within the INSERT, a plan made for an empty table would read the growing
# table again for each row. Imports take turns, so no other can add orders meanwhile.
FIND_THE_STORED = """
    CREATE TEMPORARY TABLE import_stored AS
    SELECT line FROM import_rows r
    JOIN history_liveorder live ON live.key = r.id AND live.enterprise = r.enterprise
    UNION ALL
    SELECT line FROM import_rows r
    JOIN history_archivedorder old ON old.key = r.id AND old.enterprise = r.enterprise
"""
INSERT = """
    INSERT INTO history_liveorder (key, enterprise, order_date, colony, draft, document)
    SELECT key, enterprise, order_date, colony, draft, document FROM ({incoming}) AS incoming
    WHERE NOT EXISTS (SELECT FROM import_stored WHERE line = incoming.line)
"""


@register
class HistoryOrders(Kind):
    name = "history-orders"
    label = "History orders"
    fields = [
        Field(
            "id",
            "The order's id within its enterprise. Rows that repeat it are its lines.",
            required=True,
        ),
        Field("enterprise", "The enterprise's code.", required=True, max_length=MAX_CODE),
        Field("order_date", "Required on one line. It decides which criteria take it.", Type.DATE),
        Field("colony", "The part of the system it is from. Default: none.", max_length=MAX_CODE),
        Field("draft", "Drafts are neither indexed nor archived. Default: no.", Type.BOOLEAN),
    ]
    identity = ()  # Rows that repeat an order's id are its lines.
    others = "the document"
    export_permission = "history.view_order"
    filters = {name: name for name in ("enterprise", "colony", "state")} | {"id": "key"}

    def require_columns(self, has: Callable[[str], bool]) -> None:
        if not has("order_date"):
            raise no_column("order_date", "")

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        for field, plural in [("enterprise", "enterprises"), ("colony", "colonies")]:
            values = f"SELECT {field} FROM import_rows GROUP BY 1"
            if sql.fetch(f"{values} OFFSET {MAX_CODES} LIMIT 1"):
                raise Refusal(
                    f"The file names more than the limit of {MAX_CODES:,} {plural}. "
                    f"Is {field} taken from the right column?",
                    field,
                )
        sql.lock(store.ORDERS_LOCK)
        far = "left(order_date, 4) NOT BETWEEN '1900' AND '2998'"
        bad = rows.where(far, "order_date", "is not between the years 1900 and 2998")
        bad += order_lines.find(rows)
        return bad + order_lines.beside_bad_ones(rows, bad) if self.skips_bad_rows else bad

    def load(self, rows: FileRows) -> tuple[int, int]:
        """Saves the orders.

        What the file has no column for stays as it is. An empty cell clears its value.
        """
        _set_state_aside(rows)
        lines = rows.count
        order_lines.gather(rows)
        if rows.count < lines:
            self.notes.append(f"{lines:,} lines were gathered into {counted(rows.count, 'order')}.")
        headings = [
            Heading(key=fold(each.heading), name=each.heading) for each in rows.others.values()
        ]
        Heading.objects.bulk_create(headings, ignore_conflicts=True)
        sql.execute(
            """INSERT INTO history_enterprise SELECT DISTINCT enterprise FROM import_rows
               ON CONFLICT DO NOTHING"""
        )
        incoming = f"""
            SELECT line, id AS key, enterprise, coalesce(colony, '') AS colony,
                   coalesce(draft, false) AS draft,
                   CASE WHEN length(order_date) = 10
                        THEN order_date::timestamp AT TIME ZONE %(zone)s
                        ELSE order_date::timestamptz END AS order_date,
                   {rows.others_as_json()} AS document
            FROM import_rows"""
        merged = f"""{rows.merged("stored", "order_date", "colony", "draft")},
                     stored.document - %(keys)s::text[] || excluded.document"""
        differs = f"(stored.order_date, stored.colony, stored.draft, stored.document) <> ({merged})"
        parts = {"incoming": incoming, "merged": merged, "differs": differs}
        values = {"zone": settings.TIME_ZONE, "keys": rows.other_keys}
        sql.execute(RESTORE.format(**parts), values)
        updated = sql.fetch(UPDATE.format(**parts), values)[0][0]
        if updated:
            self.refuse_to_skip(
                rows.unidentified,
                "it has no id that can be read, and may belong to a stored order that the file "
                "changes",
            )
        sql.execute(f"{FIND_THE_STORED}; ANALYZE import_stored")
        created = sql.execute(INSERT.format(**parts), values)
        sql.execute("DROP TABLE import_stored")
        analyze("history_liveorder", created)
        if updated:
            self.notes += outdated.advice()
        return created, updated

    def compared(self, ids: RawSQL) -> Comparable:
        orders = Order.objects.filter(key__in=ids).order_by("pk")
        return Comparable(export_orders(orders), ["enterprise", "id"])

    def export_stored(self, only: Only) -> Export:
        if only.get("state", Order.State.HISTORY) not in Order.State.values:
            raise unknown("state", only["state"], Order.State.values, "state")
        return export_orders(self.narrow(Order.objects.order_by("pk"), only))


def _set_state_aside(rows: FileRows) -> None:
    """Leaves a column called `state` out of the document.

    That is for an export's own. Any other keeps a name of its own.
    """
    for name, column in list(rows.others.items()):
        if fold(column.heading) == "state":
            ours = f"SELECT bool_and({name} = ANY(%s)) FROM import_rows"
            if not rows.is_part and sql.fetch(ours, [Order.State.values])[0][0]:
                del rows.others[name]
            else:
                column.heading += " (file)"


def export_orders(orders: QuerySet[Order] | list[Order]) -> Export:
    headings = Heading.names()

    def rows() -> Iterator[list[Any]]:
        for each in orders if isinstance(orders, list) else orders.iterator(FETCHED):
            fields = [each.key, each.enterprise, each.order_date, each.colony, each.draft]
            yield [*fields, each.state, *map(each.document.get, headings)]

    return Export([*FIELDS, "state", *headings.values()], rows())
