from django.apps import AppConfig


class AssignmentConfig(AppConfig):
    name = "splitter.assignment"
    verbose_name = "Assignment"
    operator_permissions = [f"assignment.{verb}_assignment" for verb in ("add", "change", "delete")]

    def ready(self) -> None:
        from splitter.assignment import owners
        from splitter.records.owners import Owners

        Owners.annotate, Owners.is_owner, Owners.ids = owners.annotate, owners.is_owner, owners.ids
