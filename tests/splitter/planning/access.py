from tests.support.access import OPERATOR, VIEWER, configuration, screen

ACCESS = {
    "sequence": VIEWER,
    "start_sequence": OPERATOR,
    "packaging_advice": VIEWER,
    "delete_lock": OPERATOR,
    "pivot": VIEWER,
    "run_pivot": VIEWER,
    "undo_sequence": OPERATOR,
    "facts": VIEWER,
    "edit_fact": OPERATOR,
    **configuration("planning.characteristic"),
    **configuration("planning.cube"),
    **configuration("planning.multiprovider"),
    **configuration("planning.aggregationlevel"),
    **configuration("planning.function"),
    **configuration("planning.sequence"),
    **screen("planning.variant", add=OPERATOR, change=OPERATOR, delete=OPERATOR),
    **screen("planning.lock", change=VIEWER),  # It only redirects to the run.
}
