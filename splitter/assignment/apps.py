from django.apps import AppConfig


class AssignmentConfig(AppConfig):
    name = "splitter.assignment"
    verbose_name = "Assignment"
    operator_permissions = [f"assignment.{verb}_assignment" for verb in ("add", "change", "delete")]
