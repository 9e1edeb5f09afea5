from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules


class KitConfig(AppConfig):
    name = "console.kit"
    verbose_name = "System"
    operator_permissions = ["kit.test_channel"]

    def ready(self) -> None:
        from console.kit.roles import maintain_groups
        from console.kit.sql import plan_cursors_whole

        autodiscover_modules("preferences", "names")
        connection_created.connect(plan_cursors_whole)
        post_migrate.connect(maintain_groups, sender=self)
