from django.apps import AppConfig


class PlanningConfig(AppConfig):
    name = "splitter.planning"
    verbose_name = "Planning"
    operator_permissions = [
        "planning.change_facts",
        *(f"planning.{verb}_variant" for verb in ("add", "change", "delete")),
    ]

    def ready(self) -> None:
        from splitter.engine.routines.usernames import REFERENCES

        REFERENCES.append((self.get_model("Variant"), "user"))
