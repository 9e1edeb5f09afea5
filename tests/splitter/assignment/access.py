from tests.support.access import OPERATOR, VIEWER, configuration, screen

ACCESS = {
    "assignment_report": VIEWER,
    "revert_assignment": OPERATOR,
    "rule_matches": VIEWER,
    "rule_values": VIEWER,
    "assign_by_hand": OPERATOR,
    **configuration("assignment.person"),
    **configuration("assignment.rule"),
    **screen("assignment.assignment", change=VIEWER),  # These only redirect to the record.
    **screen("assignment.change", change=VIEWER),
}
