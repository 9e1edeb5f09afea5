from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, configuration, screen

ACCESS = {
    **configuration("sla.calendar"),
    **configuration("sla.servicelevel"),
    # Their forms only redirect, to an assignment's own pages.
    **screen("sla.assignment", add=OPERATOR, change=VIEWER, delete=ADMINISTRATOR),
    **screen("sla.event", change=VIEWER),
    **screen("sla.interval"),
    "new_sla_assignment": OPERATOR,
    "sla_assignment": VIEWER,
    "change_sla_assignment": OPERATOR,
    "sla_recompute": ADMINISTRATOR,
    "sla_agent": VIEWER,
    "sla_advisor": VIEWER,
    "apply_sla_advice": ADMINISTRATOR,
    "sla_attainment": VIEWER,
    "api:add_sla_assignment": (VIEWER, OPERATOR),
    "api:list_sla_assignments": (VIEWER, OPERATOR),
    "api:show_sla_assignment": VIEWER,
    "api:pause_sla_assignment": OPERATOR,
    "api:resume_sla_assignment": OPERATOR,
    "api:resolve_sla_assignment": OPERATOR,
    "api:reopen_sla_assignment": OPERATOR,
    "api:reassign_sla_assignment": OPERATOR,
    "api:retry_sla_assignment": OPERATOR,
}
