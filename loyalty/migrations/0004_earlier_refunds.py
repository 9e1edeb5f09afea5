from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import Any

from django.db import migrations

# Which members a file named was not recorded. All stay members, but for the nameless ones that
# only redemptions and reversals have named.
MEMBERS = """
    UPDATE loyalty_member m SET registered = true
    WHERE name <> '' OR coalesce(
        (SELECT bool_or(type = 'accrual') FROM loyalty_transaction WHERE member_id = m.id), true)
"""
# Nor was the rate. Where today's does not give an accrual's points, refunds go by proportion.
RATES = """
    UPDATE loyalty_transaction t SET rate = points_per_unit
    FROM loyalty_member m JOIN loyalty_program program ON program.id = program_id
    WHERE m.id = member_id
"""
REVERSALS = """
    loyalty_transaction reversal JOIN loyalty_transaction original
      ON reversal.type = 'reversal' AND reversal.status = 'processed'
     AND original.key = reversal.reverses
     AND coalesce(original.partner_id, 0) = coalesce(reversal.partner_id, 0)
"""
REVERSED = f"""
    UPDATE loyalty_transaction SET points_left = 0, amount_left = 0
    WHERE id IN (SELECT original.id FROM {REVERSALS})
"""
# These points were worked out from the amount, each refund's rounded by itself.
WAITING = """
    UPDATE loyalty_transaction SET points = NULL
    WHERE type = 'reversal' AND status <> 'processed' AND points = floor(amount * rate)
"""
# The ledgers in which a reversed accrual took points from another last day. The line of a reversal
# comes with what it reverses.
LEDGERS = f"""
    WITH reversed AS (
        SELECT reversal.id, original.id AS original, original.type, original.expires
        FROM {REVERSALS}),
    line AS (
        SELECT entry.*, original, reversed.type AS undoes, reversed.expires AS earned_until
        FROM loyalty_entry entry
        LEFT JOIN reversed ON reversed.id = transaction_id AND entry.type = 'reversal')
    SELECT member_id, transaction_id, day, expires, points, original, undoes, earned_until
    FROM line WHERE member_id IN (
        SELECT member_id FROM line
        WHERE undoes = 'accrual' AND expires IS DISTINCT FROM earned_until)
    ORDER BY member_id, id
"""
LEND = """
    INSERT INTO loyalty_loan (member_id, position, borrower, lender, points)
    VALUES (%s, %s, %s, %s, %s)
"""
POST = """
    INSERT INTO loyalty_entry (member_id, transaction_id, type, day, expires, points)
    VALUES (%s, %s, 'reversal', %s, %s, %s)
"""

Lot = date | None
Row = tuple[Any, ...]


@dataclass
class Loan:
    position: int
    borrower: Lot
    lender: Lot
    points: int


def repay(loans: list[Loan], lot: Lot, points: int, spent_at: int) -> Counter[Lot]:
    """Finds the last days to which the points of a reversed redemption belong."""
    received: Counter[Lot] = Counter()
    for loan in reversed(loans):
        is_owed = loan.borrower == lot and loan.position > spent_at
        if is_owed and (repaid := min(points, loan.points)):
            loan.points -= repaid
            points -= repaid
            received += repay(loans, loan.lender, repaid, loan.position)
    return received + Counter({lot: points})


def replay(ledger: Iterable[Row]) -> tuple[list[Loan], list[Row]]:
    """Gives a member's loans, and the entries that put repaid points where they belong."""
    held: Counter[Lot] = Counter()
    positions: dict[int, int] = {}
    loans, given_back = [], []
    for position, line in enumerate(ledger):
        _, transaction, day, lot, points, original, undoes, earned_until = line
        held[lot] += points
        positions.setdefault(transaction, position)
        if undoes == "accrual" and lot != earned_until:
            loans.append(Loan(positions[transaction], earned_until, lot, -points))
        elif undoes == "redemption":
            given_back.append(
                (transaction, day, lot, repay(loans, lot, points, positions[original]))
            )
    entries = []
    for transaction, day, lot, owners in given_back:
        for owner, points in owners.items():
            # The upgrade shortens no points' life, and leaves what has been spent or has expired.
            if (owner or date.max) > (lot or date.max) and (moved := min(points, held[lot])):
                held[lot] -= moved
                held[owner] += moved
                entries += [(transaction, day, lot, -moved), (transaction, day, owner, moved)]
    return [loan for loan in loans if loan.points], entries


def settle_loans(apps: Any, schema_editor: Any) -> None:
    loans, entries = [], []
    with schema_editor.connection.cursor() as cursor:
        cursor.execute(LEDGERS)
        for member, ledger in groupby(cursor, itemgetter(0)):
            own_loans, own_entries = replay(ledger)
            loans += [(member, *astuple(loan)) for loan in own_loans]
            entries += [(member, *entry) for entry in own_entries]
        cursor.executemany(LEND, loans)
        cursor.executemany(POST, entries)


class Migration(migrations.Migration):
    dependencies = [("loyalty", "0003_refunds")]
    operations = [
        migrations.RunSQL([MEMBERS, RATES, REVERSED, WAITING], migrations.RunSQL.noop),
        migrations.RunPython(settle_loans, migrations.RunPython.noop),
    ]
