"""The statements that read and write a group of members' transactions."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime
from typing import Any

from django.conf import settings

from console.kit import sql
from loyalty.models import Loan
from loyalty.rules.books import Books, Originals, totals
from loyalty.rules.refunds import Original, Part
from loyalty.rules.values import Line, Posting
from loyalty.rules.wallet import Debt, Wallet

LOCK_MEMBERS = """
    SELECT id, program_id FROM loyalty_member WHERE id = ANY(%s::bigint[])
    ORDER BY id FOR NO KEY UPDATE
"""
PENDING = """
    SELECT id, member_id, type, points, partner_id, (date AT TIME ZONE %s)::date, expires,
           CASE WHEN type <> 'accrual' THEN amount END,
           CASE WHEN type = 'return' AND (date AT TIME ZONE %s)::time <> '00:00' THEN date END
    FROM loyalty_transaction WHERE status = 'pending' AND member_id = ANY(%s::bigint[]) {until}
    ORDER BY member_id, loyalty_transaction.date, id LIMIT %s
"""
WALLETS = """
    SELECT member_id, sum(points)::bigint, greatest(day, %s), expires, type = 'expiry', count(*)
    FROM loyalty_entry WHERE member_id = ANY(%s::bigint[]) GROUP BY 1, 3, 4, 5
"""
LOANS = """
    SELECT member_id, points, position, borrower, lender FROM loyalty_loan
    WHERE member_id = ANY(%s::bigint[])
"""
ORIGINAL = """
    o.id, o.member_id, o.type, coalesce(o.points, 0), o.status, o.partner_id,
    (o.date AT TIME ZONE %(zone)s)::date, o.amount, coalesce(o.rate, 0), o.date,
    o.points_left, o.amount_left
"""
NAMED = f"""
    SELECT r.id, {ORIGINAL} FROM loyalty_transaction r JOIN loyalty_transaction o
      ON o.key = r.reverses AND coalesce(o.partner_id, 0) = coalesce(r.partner_id, 0)
    WHERE r.id = ANY(%(ids)s::bigint[])
"""
ACCRUALS = f"""
    SELECT {ORIGINAL} FROM loyalty_transaction o
    WHERE member_id = ANY(%(members)s::bigint[]) AND type = 'accrual'
      AND (status = 'processed' OR id = ANY(%(group)s::bigint[]))
    ORDER BY o.date DESC, id DESC
"""
LEDGER_COLUMNS = "member_id, transaction_id, type, points, block_id, day, expires"
LINES = f"""
    SELECT min(position) OVER (PARTITION BY transaction_id), {LEDGER_COLUMNS} FROM (
        SELECT *, row_number() OVER (PARTITION BY member_id ORDER BY id) - 1 AS position
        FROM loyalty_entry WHERE member_id = ANY(%s::bigint[])) AS ledger
    WHERE transaction_id = ANY(%s::bigint[]) ORDER BY id
"""
# The ids come twice, here and below, so that no plan reads the whole table for the join.
ADD_TO_BALANCES = """
    UPDATE loyalty_member m
    SET balance = balance + change, next_expiry = least(next_expiry, expiry)
    FROM unnest(%(ids)s::bigint[], %(changes)s::bigint[], %(expiries)s::date[])
         AS given (id, change, expiry)
    WHERE m.id = given.id AND m.id = ANY(%(ids)s::bigint[])
"""
# One that is rejected again in real time stays with its run, whose retry will try it.
REJECT = """
    UPDATE loyalty_transaction t
    SET status = 'rejected', reason = given.reason, step_id = coalesce(%(step)s, step_id)
    FROM unnest(%(ids)s::bigint[], %(reasons)s::text[]) AS given (id, reason)
    WHERE t.id = given.id AND t.id = ANY(%(ids)s::bigint[])
"""
ACCEPT = """
    UPDATE loyalty_transaction SET status = 'processed', step_id = %s WHERE id = ANY(%s::bigint[])
"""
SET_POINTS = """
    UPDATE loyalty_transaction t SET points = given.points
    FROM unnest(%(ids)s::bigint[], %(points)s::bigint[]) AS given (id, points)
    WHERE t.id = given.id AND t.id = ANY(%(ids)s::bigint[])
"""
SET_LEFT = """
    UPDATE loyalty_transaction t SET points_left = given.points, amount_left = given.amount
    FROM unnest(%(ids)s::bigint[], %(points)s::bigint[], %(amounts)s::numeric[])
         AS given (id, points, amount)
    WHERE t.id = given.id AND t.id = ANY(%(ids)s::bigint[])
"""


def lock_members(members: Iterable[int]) -> dict[int, int]:
    """Returns each one's program. A member's lock covers their transactions and entries."""
    return dict(sql.fetch(LOCK_MEMBERS, [sql.array(members)]))


def pending(
    members: Iterable[int], most: int, until: tuple[datetime, int] | None = None
) -> list[Posting]:
    statement = PENDING.format(until="AND (date, id) <= (%s, %s)" if until else "")
    zone = settings.TIME_ZONE
    rows = sql.fetch(statement, [zone, zone, sql.array(members), *(until or ()), most])
    return list(map(Posting._make, rows))


def wallets(members: Collection[int], since: date = date.max) -> dict[int, Wallet]:
    """Reads members' points. The changes up to the day `since` are summed up as that day's."""
    found = {member: Wallet() for member in members}
    if found:
        for member, *change in sql.fetch(WALLETS, [since, sql.array(found)]):
            found[member].add(*change)
        for member, points, *debt in sql.fetch(LOANS, [sql.array(found)]):
            found[member].loans[Debt(*debt)] += points
    return found


def originals(group: Sequence[Posting]) -> Originals:
    """Finds what a group's reversals and returns may undo, with its lines in the ledger."""
    found, zone = Originals(), settings.TIME_ZONE

    def original(row: Sequence[Any]) -> Original:
        read = Original(*row[:-2])
        read.rest = None if row[-2] is None else Part(*row[-2:])
        return found.by_id.setdefault(read.id, read)

    if reversals := [each.id for each in group if each.type == "reversal"]:
        for reversal, *row in sql.fetch(NAMED, {"zone": zone, "ids": sql.array(reversals)}):
            found.named[reversal] = original(row)
    if members := {each.member for each in group if each.type == "return"}:
        values = {"members": sql.array(members), "group": sql.array(each.id for each in group)}
        for accrual in map(original, sql.fetch(ACCRUALS, {"zone": zone, **values})):
            found.accruals[accrual.member].append(accrual)
    if found.by_id:
        owners = {each.member for each in found.by_id.values()}
        for position, *line in sql.fetch(LINES, [sql.array(owners), sql.array(found.by_id)]):
            owner = found.by_id[line[1]]
            owner.position = position
            owner.lines.append(Line(*line))
    return found


def save(books: Books, step: int | None) -> None:
    append(books.lines)
    if books.processed:
        sql.execute(ACCEPT, [step, sql.array(books.processed)])
    if books.refunded:
        _save_refunds(books)
    if books.rejected:
        reasons = list(books.rejected.values())
        sql.execute(REJECT, {"ids": sql.array(books.rejected), "reasons": reasons, "step": step})


def _save_refunds(books: Books) -> None:
    refunded, rests = books.refunded, [each.left for each in books.undone.values()]
    sql.execute(SET_POINTS, {"ids": sql.array(refunded), "points": sql.array(refunded.values())})
    sql.execute(
        SET_LEFT,
        {
            "ids": sql.array(books.undone),
            "points": sql.array(each.points for each in rests),
            "amounts": sql.array(each.amount for each in rests),
        },
    )
    if loans := {member: each.loans for member, each in books.wallets.items() if each.loans}:
        Loan.objects.filter(member__in=loans).delete()
        Loan.objects.bulk_create(
            Loan(member_id=member, points=points, **debt._asdict())
            for member, own in loans.items()
            for debt, points in own.items()
            if points
        )


def append(lines: Sequence[Line]) -> None:
    """Adds lines to the ledger.

    This is the only way into it, and the only way a balance changes.
    """
    if not lines:
        return
    sql.copy(
        f"loyalty_entry ({LEDGER_COLUMNS})",
        (
            f"{member},{key or ''},{kind},{points},{block or ''},{day},{expires or ''}\n"
            for member, key, kind, points, block, day, expires in lines
        ),
    )
    changes, soonest = totals(lines)
    expiries = sql.array(soonest.get(member, "NULL") for member in changes)
    sql.execute(
        ADD_TO_BALANCES,
        {"ids": sql.array(changes), "changes": sql.array(changes.values()), "expiries": expiries},
    )
