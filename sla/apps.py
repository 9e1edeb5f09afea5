from django.apps import AppConfig


class SlaConfig(AppConfig):
    name = "sla"
    verbose_name = "Service levels"
    operator_permissions = ["sla.add_assignment", "sla.change_assignment"]
