from tests.support.access import OPERATOR, VIEWER, screen

ACCESS = {
    "upload": OPERATOR,
    "map_columns": OPERATOR,
    "export": VIEWER,
    **screen("imports.upload", add=OPERATOR, change=VIEWER),  # Both only redirect.
    "api:start_import": OPERATOR,
    "api:export": VIEWER,
}
