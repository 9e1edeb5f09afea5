from tests.support.access import ADMINISTRATOR, VIEWER

ACCESS = {
    "preferences": VIEWER,
    "change_preference": ADMINISTRATOR,
}
