from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, configuration, screen

ACCESS = {
    "run": VIEWER,
    "control_run": OPERATOR,
    "drain_server": OPERATOR,
    "admin:split_preview": VIEWER,
    **configuration("engine.configuration"),
    **screen("engine.server", delete=ADMINISTRATOR),
    **screen("engine.run", change=VIEWER),  # Only redirects to the run's page.
    **screen("engine.event"),
    **screen("engine.failure"),
}
