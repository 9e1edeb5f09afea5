from collections.abc import Iterable

from django.db.models import Func, QuerySet
from django.db.models.expressions import RawSQL

from console.kit import sql
from console.kit.files.cells import Type
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.refusal import Refusal
from loyalty.ledger import intake
from loyalty.ledger.realtime import require_program
from loyalty.models import Member, Partner, PointBlock, Program, Transaction
from splitter.engine.models import Run
from splitter.imports.exporting import columns_of
from splitter.imports.fields import Field
from splitter.imports.file_rows import FileRows, analyze
from splitter.imports.kind_registry import Comparable, Kind, Only, register

PROGRAM = Field("program", "The program of a new member. Default: the only one.", names=Program)

MEMBER_ROWS = f"import_rows r LEFT JOIN loyalty_member m ON m.key = r.id {intake.PROGRAM}"
ENROL = f"""
    INSERT INTO loyalty_member (key, name, program_id, registered)
    SELECT r.id, coalesce(r.name, ''), program.id, true FROM {MEMBER_ROWS}
    WHERE m.id IS NULL ORDER BY r.id
"""
# Counts those who were not enrolled until now, and the others whose name changes.
REGISTER = f"""
    WITH named AS MATERIALIZED (
        SELECT m.id, new.name, m.name <> new.name AS is_renamed,
               {intake.IS_ENROLLED} AS was_enrolled
        FROM loyalty_member m JOIN import_rows r ON r.id = m.key,
             LATERAL (SELECT CASE WHEN %(names)s THEN coalesce(r.name, '') ELSE m.name END)
             AS new (name)
        WHERE m.name <> new.name OR NOT m.registered ORDER BY m.id FOR NO KEY UPDATE OF m),
    saved AS (
        UPDATE loyalty_member m SET name = named.name, registered = true
        FROM named WHERE m.id = named.id)
    SELECT count(*) FILTER (WHERE NOT was_enrolled),
           count(*) FILTER (WHERE was_enrolled AND is_renamed)
    FROM named
"""


def _begin() -> None:
    require_program()
    intake.lock_for_file()


@register
class Transactions(Kind):
    name = "loyalty-transactions"
    label = "Loyalty transactions"
    fields = [
        Field("id", "Unique within the partner. The same id twice pays once.", required=True),
        Field("member", "The member's id. An accrual enrols an unknown one.", required=True),
        Field(
            "type",
            "accrual, redemption, reversal or return. Default: accrual, or return if negative.",
        ),
        Field("points", "A whole number. Default: what the amount earns.", Type.NUMBER),
        Field("amount", "Earns points at the program's rate. Default: none.", Type.NUMBER),
        Field("partner", "Whose blocks pay. Default: the host's.", names=Partner),
        Field("date", "A member's transactions apply in this order. Default: now.", Type.DATE),
        Field("reverses", "For a reversal, the id that it undoes, whole or in part."),
        Field("expires", "An accrual's last day. Default: as the program says.", Type.DATE),
        PROGRAM,
    ]
    identity = ["partner", "id"]
    import_permission = "loyalty.add_transaction"
    export_permission = "loyalty.view_transaction"
    filters = {"status": "status", "member": "member__key", "partner": "partner__name"}

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        _begin()
        return [BadRow(*each) for each in intake.problems(intake.FILE, {})]

    def load(self, rows: FileRows) -> tuple[int, int]:
        moved = intake.move(intake.FILE, {}) if rows.has("program") else 0
        enrolled = intake.enrol(intake.FILE, {})
        analyze("loyalty_member", enrolled)
        created = intake.store(intake.FILE, {})
        analyze("loyalty_transaction", created)
        # Real-time work does not wait for an import, and may have taken an id since the check.
        again = [intake.OTHER_CONTENT] if created < rows.count else []
        # The file may have put one new member in two programs.
        if moved or (enrolled and rows.has("program")):
            again.append(intake.OTHER_PROGRAM)
        if again and (problems := intake.problems(intake.FILE, {}, again)):
            raise Refusal(f"{rows.as_in_file(BadRow(*problems[0]))} Nothing was imported.", "file")
        return created, 0

    def export_stored(self, only: Only) -> Export:
        return export_transactions(self.narrow(Transaction.objects.order_by("pk"), only))

    def export_run(self, run: Run, only: Only) -> Export:
        """Exports the transactions that the run processed or rejected."""
        rows = Transaction.objects.filter(step__run=run).order_by("pk")
        return export_transactions(self.narrow(rows, only))


def export_transactions(rows: QuerySet[Transaction]) -> Export:
    return columns_of(
        rows.annotate(trimmed=Func("amount", function="trim_scale")),
        [*(field.name for field in Transactions.fields), "status", "reason"],
        id="key",
        member="member__key",
        amount="trimmed",
        partner="partner__name",
        program="member__program__name",
    )


@register
class Members(Kind):
    name = "loyalty-members"
    label = "Loyalty members"
    fields = [
        Field("id", "What transactions call the member.", required=True),
        Field("name", "The member's name. Default: none."),
        PROGRAM,
    ]
    identity = ["id"]
    import_permission = "loyalty.change_member"
    export_permission = "loyalty.view_member"
    filters = {"program": "program__name"}

    def prepare(self, rows: FileRows) -> Iterable[BadRow]:
        _begin()
        found = intake.problems(intake.FILE, {}, intake.PROGRAM_RULES, MEMBER_ROWS)
        return [BadRow(*each) for each in found]

    def load(self, rows: FileRows) -> tuple[int, int]:
        if rows.has("program"):
            intake.move(intake.FILE, {}, member="id")
        appeared, renamed = sql.fetch(REGISTER, {"names": rows.has("name")})[0]
        created = intake.insert_new(ENROL, {})
        analyze("loyalty_member", created)
        return created + appeared, renamed

    def compared(self, ids: RawSQL) -> Comparable:
        members = Member.objects.filter(key__in=ids).with_valid_points().order_by("key")
        return Comparable(export_members(members), self.identity)

    def export_stored(self, only: Only) -> Export:
        members = Member.objects.enrolled().with_valid_points().order_by("key")
        return export_members(self.narrow(members, only))


def export_members(members: QuerySet[Member]) -> Export:
    headings = ["id", "name", "program", "balance"]
    return columns_of(members, headings, id="key", program="program__name", balance="valid_points")


@register
class PointBlocks(Kind):
    name = "point-blocks"
    label = "Point blocks"
    export_permission = "loyalty.view_pointblock"
    filters = {"program": "program__name", "partner": "partner__name"}

    def export_stored(self, only: Only) -> Export:
        return export_blocks(self.narrow(PointBlock.objects.with_balance(), only))


def export_blocks(blocks: QuerySet[PointBlock]) -> Export:
    headings = ["name", "points", "used", "remaining", "program", "partner", "sequence"]
    headings += ["start_date", "end_date", "active"]
    return columns_of(
        blocks, headings, used="awarded", program="program__name", partner="partner__name"
    )
