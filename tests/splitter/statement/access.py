from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, screen

ACCESS = {
    **screen("statement.contact"),
    "test_source": OPERATOR,
    "rehearse": ADMINISTRATOR,
    "rehearsal": VIEWER,
    "table_fields": ADMINISTRATOR,
    "table_matches": ADMINISTRATOR,
    "api:show_rehearsal": VIEWER,
    "undo_table": OPERATOR,
}
