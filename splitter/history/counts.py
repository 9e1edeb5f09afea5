"""The stored counts of orders, which spare Coverage from reading the orders themselves."""

from django.db import transaction

from console.kit import sql
from splitter.history.models import OrderCount

NAMES = "orders, drafts, staged, archived, indexed"
SUMS = "sum(orders), sum(drafts), sum(staged), sum(archived), sum(indexed)"
ADD_UP = f"""
    WITH parts AS (DELETE FROM history_ordercount RETURNING *)
    INSERT INTO history_ordercount (enterprise, colony, period, {NAMES}, is_sum)
    SELECT enterprise, colony, period, {SUMS}, true FROM parts
    GROUP BY 1, 2, 3 HAVING ({SUMS}) <> (0, 0, 0, 0, 0)
"""
# The enterprises whose stored counts differ from those of their orders.
WRONG = f"""
    SELECT DISTINCT enterprise FROM (
        SELECT enterprise, colony, period, {NAMES} FROM history_ordercount
        UNION ALL
        SELECT enterprise, colony, period, -orders, -drafts, -staged, -archived, -indexed
        FROM history_count_all()) AS both_counts
    GROUP BY enterprise, colony, period HAVING ({SUMS}) <> (0, 0, 0, 0, 0)
"""


@transaction.atomic
def add_up() -> None:
    """Leaves one row for each period, so that reading the counts stays quick."""
    sql.lock("history counts")  # Two at once could deadlock.
    if OrderCount.objects.filter(is_sum=False).exists():
        sql.execute(ADD_UP)
