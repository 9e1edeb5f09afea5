from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, screen

ACCESS = {
    **screen("links.link", add=ADMINISTRATOR, change=VIEWER, delete=ADMINISTRATOR),
    "link": VIEWER,
    "new_link": ADMINISTRATOR,
    "edit_link": ADMINISTRATOR,
    "link_form": ADMINISTRATOR,
    "link_preview": ADMINISTRATOR,
    "sync_link": OPERATOR,
    "settle_conflicts": OPERATOR,
}
