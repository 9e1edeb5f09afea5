from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class ImportsConfig(AppConfig):
    name = "splitter.imports"
    verbose_name = "Files"
    operator_permissions = ["imports.add_upload"]

    def ready(self) -> None:
        autodiscover_modules("kinds")
