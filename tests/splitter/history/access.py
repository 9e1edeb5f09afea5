from tests.support.access import OPERATOR, VIEWER, configuration, screen

ACCESS = {
    "criteria_preview": VIEWER,
    "trigger_sync": OPERATOR,
    "order_search": VIEWER,
    "order_coverage": VIEWER,
    "order": VIEWER,
    "archive_orders": OPERATOR,
    "rebuild_order_index": OPERATOR,
    "waive_exception": OPERATOR,
    **configuration("history.synccriteria"),
    **screen("history.order", change=VIEWER),  # These only redirect to the order's page.
    **screen("history.indexexception", change=VIEWER),
    "api:start_history_sync": OPERATOR,
    "api:search_orders": VIEWER,
    "api:show_order_coverage": VIEWER,
    "api:preview_order_archiving": VIEWER,
}
