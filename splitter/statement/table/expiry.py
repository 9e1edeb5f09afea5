"""Removes the old values from a source once their days are over."""

from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.sources import connections
from splitter.sources.connections import Connection
from splitter.sources.tables import kept
from splitter.statement.table import undo


def remove_old_values(source: str) -> None:
    """Asks the source what it holds, so that it also finds runs that a restore has lost."""
    # The test of the sources reports one that is away or wrongly set.
    with suppress(connections.Unreachable, Refusal), connections.connect(source) as connection:
        for uuid, last_day in kept.runs(connection).items():
            _remove_if_over(connection, uuid, last_day)


@transaction.atomic
def _remove_if_over(connection: Connection, uuid: UUID, last_day: datetime) -> None:
    until: datetime | None = last_day
    if known := Run.objects.filter(uuid=uuid).only("pk").first():
        run = Run.objects.lock(known.pk)
        is_being_undone = run.undos.filter(ended_at=None).exists()
        until = None if is_being_undone else undo.possible_until(run)
    if until and until < timezone.now():
        kept.remove(connection, uuid)
