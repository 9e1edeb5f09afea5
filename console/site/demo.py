"""Loads the sample that each area offers in its `demo.py`, as `load(servers)`."""

import os
from collections.abc import Callable

from django.conf import settings
from django.db import transaction

from console.kit.config import config_file
from console.kit.discovery import app_modules
from console.kit.refusal import Refusal
from console.kit.ui.dashboard_card import Story
from console.site.models import LoadedDemo
from console.site.stack import postgres
from splitter.sources import connections
from splitter.statement.demo import CHANGES, SOURCE

SERVERS = ["local", "b"]
STORY = Story(
    "The chain Nightly joins jobs from three areas, and goes on past those that fail.",
    "Run it now",
    "admin:engine_chain_changelist",
)


def offer_source() -> None:
    """Gives the processes started from here on a source whose login can enter nothing else."""
    variable = connections.variable(SOURCE)
    if os.environ.get(variable):
        raise Refusal(f"The demo would write to the source that {variable} names. Unset it.")
    if settings.EMBEDDED_DATABASE:
        postgres.create_database(settings.HOME, SOURCE, owner=SOURCE)
        os.environ[variable] = postgres.url(settings.HOME, SOURCE, user=SOURCE)


def load_once(say: Callable[[str], None]) -> None:
    if LoadedDemo.objects.filter(module=__name__).exists():
        return  # A sample that a later version adds must not change what has been done since.
    # This module's own sample comes last, since it joins those of the areas.
    for module in sorted(app_modules("demo"), key=lambda each: each.__name__ == __name__):
        try:
            with transaction.atomic():
                if LoadedDemo.objects.get_or_create(module=module.__name__)[1]:
                    say(f"Loading sample data: {module.__name__.split('.')[-2]}")
                    module.load(SERVERS)
        except Refusal as refusal:
            say(f"It is left out. {refusal}")


def load(servers: list[str]) -> None:
    """Adds a chain across three areas, whose schedule is paused."""
    backfill, cut = CHANGES
    plan = {"sequence": "Sales plan", "variant": "Cautious"}
    jobs = [
        {"name": "Plan sales", "component": "planning", "parameters": plan},
        {"name": "Post loyalty points", "component": "loyalty"},
    ]
    processes = [
        {"job": backfill},
        {"job": cut, "on_success": [backfill]},
        {"job": "Plan sales", "on_success": [backfill]},
        {"job": "Post loyalty points", "always": [cut, "Plan sales"]},
    ]
    chain = {"name": "Nightly", "schedule": "0 2 * * *", "schedule_paused": True}
    config_file.apply_new({"jobs": jobs, "chains": [{**chain, "processes": processes}]})


def stories() -> dict[str, Story]:
    """Gives the stories of the samples that are loaded, by the app whose card tells them."""
    loaded = set(LoadedDemo.objects.values_list("module", flat=True))
    told = {each.__name__: each.STORY for each in app_modules("demo") if each.__name__ in loaded}
    # The chain's goes on the engine's card.
    return {
        "splitter.engine" if name == __name__ else name.removesuffix(".demo"): story
        for name, story in told.items()
    }
