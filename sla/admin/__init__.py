from sla.admin import assignments, levels  # noqa: F401
