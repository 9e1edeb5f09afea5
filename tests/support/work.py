"""Shorthand for setting up and doing work in tests."""

import io
import json
from datetime import timedelta
from pathlib import Path
from uuid import uuid4

import pytest
from django.core.management import call_command
from django.db.models import Count
from django.utils import timezone

from console.kit import sql
from console.kit.config import config_file
from console.kit.files.export import write_json
from splitter.engine.chunks import claims
from splitter.engine.component import offered_here
from splitter.engine.models import Configuration, Server, Task
from splitter.engine.request import Request
from splitter.engine.runs.summary import find_run
from splitter.engine.start import distribute_data
from splitter.engine.worker.shift import Shift, perform
from splitter.imports import kind_registry
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file
from tests.support.counting.models import Item

SHARED = Path(__file__).resolve().parents[3] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=f"no public data in {SHARED}")


def add_server(name, slots=2, **fields):
    """A server that stays online without a process. `work` stands in for its slots."""
    defaults = {"heartbeat_at": timezone.now() + timedelta(days=1), "offers": offered_here()}
    return Server.objects.create(name=name, slots=slots, instance=uuid4(), **defaults | fields)


def work_once(server):
    """Performs one task in this process. False when none is waiting."""
    if attempt := claims.claim(server.instance):
        perform(attempt, Shift(server.instance))
    return bool(attempt)


def work(run):
    """Performs all waiting tasks in this process, and returns the run as it then is."""
    servers = list(Server.objects.all()) or [add_server("local")]
    while sum(work_once(server) for server in servers):
        pass
    return find_run(run.pk)


def configure(name="Split", threshold=10, minimum=5, **tasks):
    configuration = Configuration.objects.create(
        name=name, threshold=threshold, minimum_batch_size=minimum, is_default=True
    )
    for priority, (server, count) in enumerate(tasks.items()):
        configuration.servers.create(server=server, priority=priority, tasks=count)
    return configuration


def add_items(count):
    sql.execute("INSERT INTO counting_item (id) SELECT generate_series(1, %s)", [count])


def add_one(request=None, **parameters):
    return distribute_data(Request("add_one", parameters=parameters, **request or {}))


def values():
    """How many items hold each value."""
    return dict(Item.objects.values_list("value").annotate(Count("pk")))


def apply(toml):
    return config_file.apply(config_file.parse(toml.encode()))


def load(name, text, **options):
    data = text.encode() if isinstance(text, str) else text
    return import_file(kind_registry.find(name), data, Options(**options))


def exported(name, run=None, **only):
    return json.loads(b"".join(write_json(kind_registry.find(name).export(run, only))))


def command(*arguments):
    """Calls a command in this process, and returns its JSON."""
    output = io.StringIO()
    call_command(*map(str, arguments), "--json", stdout=output, stderr=io.StringIO())
    return json.loads(output.getvalue())


def assert_invariants():
    assert command("verify")["broken"] == {}


def chunk_by_chunk(server, count):
    """Does so many pieces of work in this process: a selection, a chunk, or a task's end."""
    for _ in range(count):
        if attempt := claims.claim(server.instance):
            perform(attempt, Shift(server.instance, told_to_stop=True))


def go_on(run):
    """Ends every back-off, and does the work."""
    Task.objects.update(ready_at="2000-01-01T00:00Z")
    return work(run)
