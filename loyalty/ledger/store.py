"""The statements that read and write a group of members' transactions."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from django.conf import settings

from console.kit import sql
from loyalty.rules.books import Books, Line, Original, Posting, Wallet, totals

LOCK_MEMBERS = """
    SELECT id, program_id FROM loyalty_member WHERE id = ANY(%s::bigint[])
    ORDER BY id FOR NO KEY UPDATE
"""
PENDING = """
    SELECT id, member_id, type, points, partner_id, (date AT TIME ZONE %s)::date, expires
    FROM loyalty_transaction WHERE status = 'pending' AND member_id = ANY(%s::bigint[]) {until}
    ORDER BY member_id, loyalty_transaction.date, id LIMIT %s
"""
WALLETS = """
    SELECT member_id, expires, sum(points)::bigint,
           coalesce(-sum(points) FILTER (WHERE type = 'expiry'), 0)::bigint
    FROM loyalty_entry WHERE member_id = ANY(%s::bigint[]) GROUP BY 1, 2
"""
ORIGINALS = """
    SELECT r.id, o.id, o.member_id, o.type, o.points, o.status, EXISTS (
               SELECT FROM loyalty_transaction
               WHERE type = 'reversal' AND status = 'processed' AND reverses = o.key
                 AND coalesce(partner_id, 0) = coalesce(o.partner_id, 0))
    FROM loyalty_transaction r JOIN loyalty_transaction o
      ON o.key = r.reverses AND coalesce(o.partner_id, 0) = coalesce(r.partner_id, 0)
    WHERE r.id = ANY(%s::bigint[])
"""
LEDGER_COLUMNS = "member_id, transaction_id, type, points, block_id, day, expires"
LINES = f"""
    SELECT {LEDGER_COLUMNS} FROM loyalty_entry
    WHERE member_id = ANY(%s::bigint[]) AND transaction_id = ANY(%s::bigint[]) ORDER BY id
"""
# The ids come twice, here and below, so that no plan reads the whole table for the join.
ADD_TO_BALANCES = """
    UPDATE loyalty_member m
    SET balance = balance + change, next_expiry = least(next_expiry, expiry)
    FROM unnest(%(ids)s::bigint[], %(changes)s::bigint[], %(expiries)s::date[])
         AS given (id, change, expiry)
    WHERE m.id = given.id AND m.id = ANY(%(ids)s::bigint[])
"""
REJECT = """
    UPDATE loyalty_transaction t SET status = 'rejected', reason = given.reason, step_id = %(step)s
    FROM unnest(%(ids)s::bigint[], %(reasons)s::text[]) AS given (id, reason)
    WHERE t.id = given.id AND t.id = ANY(%(ids)s::bigint[])
"""
ACCEPT = """
    UPDATE loyalty_transaction SET status = 'processed', step_id = %s WHERE id = ANY(%s::bigint[])
"""


def lock_members(members: Iterable[int]) -> dict[int, int]:
    """Returns each one's program. A member's lock covers their transactions and entries."""
    return dict(sql.fetch(LOCK_MEMBERS, [sql.array(members)]))


def pending(
    members: Iterable[int], most: int, until: tuple[datetime, int] | None = None
) -> list[Posting]:
    statement = PENDING.format(until="AND (date, id) <= (%s, %s)" if until else "")
    rows = sql.fetch(statement, [settings.TIME_ZONE, sql.array(members), *(until or ()), most])
    return list(map(Posting._make, rows))


def wallets(members: Collection[int]) -> dict[int, Wallet]:
    found = {member: Wallet() for member in members}
    for member, expires, held, expired in sql.fetch(WALLETS, [sql.array(found)]) if found else []:
        found[member].held[expires], found[member].expired[expires] = held, expired
    return found


def originals(reversals: Sequence[Posting]) -> dict[int, Original]:
    """Finds each reversal's original. Two reversals of one transaction get the same object."""
    if not reversals:
        return {}
    named: dict[int, Original] = {}
    found = {
        reversal: named.setdefault(row[0], Original(*row))
        for reversal, *row in sql.fetch(ORIGINALS, [sql.array(each.id for each in reversals)])
    }
    for row in sql.fetch(LINES, [sql.array(each.member for each in reversals), sql.array(named)]):
        named[row[1]].lines.append(Line(*row))
    return found


def save(books: Books, step: int | None) -> None:
    append(books.lines)
    if books.processed:
        sql.execute(ACCEPT, [step, sql.array(books.processed)])
    if books.rejected:
        reasons = list(books.rejected.values())
        sql.execute(REJECT, {"ids": sql.array(books.rejected), "reasons": reasons, "step": step})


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
