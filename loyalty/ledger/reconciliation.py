"""Stored totals beside what the ledger says. Each check is one statement, so it may run live."""

# Each block: its size, what it has used with what is pending, and its net awards.
BLOCKS = """
    SELECT b.id, name, points, (used + coalesce(pending, 0))::bigint AS used,
           coalesce(pending, 0)::bigint AS pending, coalesce(awards, 0)::bigint AS awards
    FROM loyalty_pointblock b
    LEFT JOIN (SELECT block_id, sum(used) AS pending FROM loyalty_systemrecord GROUP BY 1) records
           ON records.block_id = b.id
    LEFT JOIN (SELECT block_id, sum(points) AS awards FROM loyalty_entry GROUP BY 1) ledger
           ON ledger.block_id = b.id
    ORDER BY name
"""
WRONG_BALANCES = """
    SELECT key, m.id, balance, coalesce(total, 0)::bigint AS ledger FROM loyalty_member m
    LEFT JOIN (SELECT member_id, sum(points) AS total FROM loyalty_entry GROUP BY 1) ledger
           ON member_id = m.id
    WHERE balance <> coalesce(total, 0) ORDER BY key
"""
TOTALS = """
    SELECT count(*), coalesce(sum(balance), 0)::bigint,
           (SELECT coalesce(sum(points), 0)::bigint FROM loyalty_entry)
    FROM loyalty_member
"""
