"""Loads the sample that each area offers in its `demo.py`, as `load(servers)`."""

import os
from collections.abc import Callable

from django.conf import settings
from django.db import transaction

from console.kit.discovery import app_modules
from console.kit.refusal import Refusal
from console.site.models import LoadedDemo
from console.site.stack import postgres
from splitter.statement import sources
from splitter.statement.demo import SOURCE

SERVERS = ["local", "b"]


def offer_source() -> None:
    """Gives the processes started from here on a source whose login can enter nothing else."""
    variable = sources.variable(SOURCE)
    if os.environ.get(variable):
        raise Refusal(f"The demo would write to the source that {variable} names. Unset it.")
    if settings.EMBEDDED_DATABASE:
        postgres.create_database(settings.HOME, SOURCE, owner=SOURCE)
        os.environ[variable] = postgres.url(settings.HOME, SOURCE, user=SOURCE)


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
