from importlib import import_module

from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig


class SiteConfig(AppConfig):
    name = "console.site"

    def ready(self) -> None:
        import_module("console.site.checks")


class ConsoleAdminConfig(AdminConfig):
    default_site = "console.site.console.Console"
