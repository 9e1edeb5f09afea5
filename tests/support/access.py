"""Who may use a URL. Each area states its own in `access.py`, as `ACCESS`."""

ANYONE, USER, VIEWER, OPERATOR, ADMINISTRATOR, NOBODY = range(6)


def screen(model, view=VIEWER, add=NOBODY, change=NOBODY, delete=NOBODY):
    """A pair is the least role for GET, then for whatever writes."""
    name = "admin:" + model.replace(".", "_")
    return {
        f"{name}_changelist": view,
        f"{name}_export": view,
        f"{name}_add": add,
        f"{name}_change": (view, change),
        f"{name}_delete": delete,
        f"{name}_history": ADMINISTRATOR,
    }


def configuration(model, view=VIEWER):
    return screen(model, view, ADMINISTRATOR, ADMINISTRATOR, ADMINISTRATOR)
