from loyalty.admin import activity, setup  # noqa: F401
