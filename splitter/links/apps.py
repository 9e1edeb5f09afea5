from django.apps import AppConfig


class LinksConfig(AppConfig):
    name = "splitter.links"
    verbose_name = "Links"
    operator_permissions = ["links.settle_conflict"]

    def ready(self) -> None:
        from splitter.links import edits  # noqa: F401 (it listens for uploads and edits)
