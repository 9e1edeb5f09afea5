from importlib import import_module
from types import ModuleType

from django.apps import apps
from django.utils.module_loading import module_has_submodule


def app_modules(name: str) -> list[ModuleType]:
    """Imports the module of that name in each of our apps that has one."""
    return [
        import_module(f"{config.name}.{name}")
        for config in apps.get_app_configs()
        if config.name.partition(".")[0] in ("console", "splitter", "loyalty", "sla")
        and module_has_submodule(config.module, name)
    ]
