from django.db import migrations

# Which members a file named was not recorded, so all stay members.
MEMBERS = "UPDATE loyalty_member SET registered = true"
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
# What reversed accruals took from other last days, less what redemptions have given back since.
LOANS = f"""
    WITH ledger AS (
        SELECT *, row_number() OVER (PARTITION BY member_id ORDER BY id) - 1 AS position
        FROM loyalty_entry
        WHERE member_id IN (SELECT member_id FROM loyalty_transaction WHERE type = 'reversal')),
    loan AS (
        SELECT line.member_id, line.position, original.expires AS borrower, line.expires AS lender,
               -line.points - (
                   SELECT coalesce(sum(points), 0) FROM loyalty_entry back
                   WHERE back.member_id = line.member_id AND back.id > line.id
                     AND back.type = 'reversal' AND back.points > 0
                     AND back.expires IS NOT DISTINCT FROM original.expires) AS points
        FROM {REVERSALS} JOIN ledger line ON line.transaction_id = reversal.id
        WHERE original.type = 'accrual' AND line.type = 'reversal'
          AND line.expires IS DISTINCT FROM original.expires)
    INSERT INTO loyalty_loan (member_id, position, borrower, lender, points)
    SELECT * FROM loan WHERE points > 0
"""


class Migration(migrations.Migration):
    dependencies = [("loyalty", "0003_refunds")]
    operations = [
        migrations.RunSQL([MEMBERS, RATES, REVERSED, WAITING, LOANS], migrations.RunSQL.noop)
    ]
