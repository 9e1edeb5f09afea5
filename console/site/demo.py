"""Loads the sample that each area offers in its `demo.py`, as `load(servers)`."""

from collections.abc import Callable

from django.db import transaction

from console.kit.discovery import app_modules
from console.kit.refusal import Refusal
from console.site.models import LoadedDemo

SERVERS = ["local", "b"]


def load_once(say: Callable[[str], None]) -> None:
    for module in app_modules("demo"):
        if not hasattr(module, "load"):
            continue
        try:
            with transaction.atomic():
                if LoadedDemo.objects.get_or_create(module=module.__name__)[1]:
                    say(f"Loading sample data: {module.__name__.split('.')[-2]}")
                    module.load(SERVERS)
        except Refusal as refusal:
            say(f"It is left out. {refusal}")
