from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules


class KitConfig(AppConfig):
    name = "console.kit"
    verbose_name = "System"
    operator_permissions = ["kit.test_channel"]

    def ready(self) -> None:
        from console.kit.roles import maintain_groups

        autodiscover_modules("preferences", "names")
        post_migrate.connect(maintain_groups, sender=self)
