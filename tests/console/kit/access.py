from tests.support.access import ADMINISTRATOR, OPERATOR, VIEWER, screen

ACCESS = {
    "preferences": VIEWER,
    "change_preference": ADMINISTRATOR,
    "test_channel": OPERATOR,
    "new_token": VIEWER,
    "revoke_token": VIEWER,
    **screen("kit.notification"),
    **screen("kit.channel", delete=ADMINISTRATOR),
    **screen("kit.token", add=VIEWER, change=VIEWER),  # Both only redirect.
}
