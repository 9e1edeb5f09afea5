from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, configuration, screen

ACCESS = {
    "distribute": OPERATOR,
    "matches": VIEWER,
    **configuration("records.objecttype"),
    **screen("records.record", change=OPERATOR, delete=ADMINISTRATOR),
    **screen("records.stagedrow", delete=ADMINISTRATOR),
    "new_job": ADMINISTRATOR,
    "edit_job": ADMINISTRATOR,
}
