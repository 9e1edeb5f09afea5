from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from django.apps import AppConfig
from django.conf import settings
from django.db.models.signals import post_migrate
from django.utils.module_loading import autodiscover_modules


class EngineConfig(AppConfig):
    name = "splitter.engine"
    verbose_name = "Load splitter"
    operator_permissions = ["engine.start_run", "engine.control_run", "engine.drain_server"]

    def ready(self) -> None:
        # These listen for the ends of runs, and for the renaming of users.
        from splitter.engine.routines import chains, usernames  # noqa: F401

        autodiscover_modules("components")
        for name in settings.USER_MODULES:
            import_module(name.strip())
        for entry_point in entry_points(group="loadsplitter"):
            entry_point.load()
        post_migrate.connect(_ship_configuration, sender=self)


def _ship_configuration(**_: Any) -> None:
    from splitter.engine.models import Configuration

    if not Configuration.objects.exists():
        Configuration.objects.create(name=Configuration.SHIPPED, every_server=True, is_default=True)
