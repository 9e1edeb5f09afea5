from loyalty.ledger.reconciliation import BLOCKS, WRONG_BALANCES
from splitter.engine.invariant_registry import holds

holds(
    "A point block has used its net awards, and no more than its points",
    f"SELECT name FROM ({BLOCKS}) AS blocks WHERE used <> awards OR used > points",
)
holds("A member's balance is the sum of their ledger", WRONG_BALANCES)
holds(
    "No member has spent points that they did not hold",
    """SELECT DISTINCT key FROM loyalty_member WHERE id IN (
           SELECT member_id FROM loyalty_entry
           GROUP BY member_id, expires HAVING sum(points) < 0)""",
)
holds(
    "A processed loyalty transaction is in the ledger once, and no other is",
    """SELECT t.key FROM loyalty_transaction t
       LEFT JOIN loyalty_transaction original ON t.points IS NULL AND original.key = t.reverses
             AND coalesce(original.partner_id, 0) = coalesce(t.partner_id, 0)
       LEFT JOIN (SELECT transaction_id, abs(sum(points)) AS posted FROM loyalty_entry
                  WHERE type <> 'expiry' GROUP BY 1) ledger ON transaction_id = t.id
       WHERE coalesce(posted, 0) IS DISTINCT FROM CASE t.status
             WHEN 'processed' THEN coalesce(t.points, original.points) ELSE 0 END""",
)
holds(
    "A member's reversals and returns have undone what their transactions count as refunded",
    """SELECT key FROM loyalty_member WHERE id IN (
           SELECT member_id FROM (
               SELECT member_id, abs(sum(points)) AS points FROM loyalty_entry
               WHERE type IN ('reversal', 'return') GROUP BY member_id, transaction_id
               UNION ALL
               SELECT member_id, points_left - points FROM loyalty_transaction
               WHERE points_left IS NOT NULL) AS refunded
           GROUP BY member_id HAVING sum(points) <> 0)""",
)
holds(
    "A loyalty member's program exists, and so do a transaction's member and partner",
    """SELECT key FROM loyalty_member WHERE program_id NOT IN (SELECT id FROM loyalty_program)
       UNION ALL
       SELECT key FROM loyalty_transaction t
       WHERE partner_id IS NOT NULL AND partner_id NOT IN (SELECT id FROM loyalty_partner)
       UNION ALL
       SELECT key FROM loyalty_transaction t
       WHERE NOT EXISTS (SELECT FROM loyalty_member WHERE id = t.member_id)""",
)
