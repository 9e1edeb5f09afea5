from django.apps import AppConfig
from django.contrib.admin.apps import AdminConfig


class SiteConfig(AppConfig):
    name = "console.site"


class ConsoleAdminConfig(AdminConfig):
    default_site = "console.site.console.Console"
