from importlib import import_module

from django.apps import AppConfig
from django.contrib.admin.apps import SimpleAdminConfig


class SiteConfig(AppConfig):
    name = "console.site"

    def ready(self) -> None:
        import_module("console.site.checks")


class ConsoleAdminConfig(SimpleAdminConfig):
    """The screens are loaded with the URLs, so a command that shows none starts sooner."""

    default_site = "console.site.console.Console"
