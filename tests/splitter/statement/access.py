from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, screen

ACCESS = {
    **screen("statement.contact"),
    "test_source": OPERATOR,
    "rehearse": ADMINISTRATOR,
    "rehearsal": VIEWER,
}
