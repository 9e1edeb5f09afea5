from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, configuration, screen

ACCESS = {
    "member_statement": VIEWER,
    "new_transaction": OPERATOR,
    "rejected_transactions": VIEWER,
    "retry_transaction": OPERATOR,
    "start_loyalty_engine": OPERATOR,
    "loyalty_reconciliation": VIEWER,
    "loyalty_batching": VIEWER,
    "apply_batching": ADMINISTRATOR,
    **configuration("loyalty.program"),
    **configuration("loyalty.partner"),
    **configuration("loyalty.pointblock"),
    **screen("loyalty.member", change=VIEWER),  # These three only redirect to a statement.
    **screen("loyalty.transaction", add=OPERATOR, change=VIEWER),
    **screen("loyalty.entry", change=VIEWER),
    "api:post_transaction": OPERATOR,
    "api:show_transaction": VIEWER,
    "api:retry_transaction": OPERATOR,
    "api:show_member": VIEWER,
    "api:list_blocks": VIEWER,
}
