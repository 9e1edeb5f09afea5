from django.apps import AppConfig


class LinksConfig(AppConfig):
    name = "splitter.links"
    verbose_name = "Links"
    operator_permissions = ["links.settle_conflict"]
