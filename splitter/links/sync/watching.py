"""Keeps links in step by themselves. A look that finds nothing to do starts no run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from enum import Enum, auto
from functools import partial

import psycopg
from django import db
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Now

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.component import Retry
from splitter.engine.db.errors import explain
from splitter.engine.models import Run
from splitter.engine.start import distribute_data
from splitter.engine.timing import HEARTBEAT
from splitter.links.models import Cell, Change, Link, Standing
from splitter.links.rules.cells import State
from splitter.links.sync import comparing, outcome, writing_back
from splitter.links.sync.component import request_for
from splitter.links.sync.mirror import Mirror, Outdated, current
from splitter.links.sync.taking_in import take_in
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import LinkedTable
from splitter.links.tables.own_table import OwnTable
from splitter.sources import connections
from splitter.sources.connections import Connection
from splitter.sources.looking import harmlessly

# Changes are followed once they have ebbed, so that a long run is not written back in slices.
QUIET, LONGEST_DELAY = timedelta(seconds=HEARTBEAT / 2), timedelta(seconds=HEARTBEAT * 15)
REST_WHILE_AWAY = timedelta(seconds=HEARTBEAT * 2)
TRIED_AGAIN = 200
# Keeps the first and the last of each link's notes. All are locked, so that none is dropped for
# the sake of one that a sync is just deleting.
THIN_OUT = """
    WITH held AS (SELECT * FROM links_change FOR UPDATE SKIP LOCKED)
    DELETE FROM links_change WHERE id IN (
        SELECT id FROM held EXCEPT
        SELECT unnest(ARRAY[min(id), max(id)]) FROM held JOIN links_standing USING (link_id)
        GROUP BY link_id, is_deletion)
"""


class Wanted(Enum):
    """What a look calls for."""

    NOTHING = auto()
    AN_ANSWER = auto()
    """A sync has asked whether so many rows are really gone, and another would only ask again."""
    WRITING_BACK = auto()
    THE_CHANGES = auto()
    EVERYTHING = auto()


PARAMETERS: dict[Wanted, dict[str, bool]] = {
    Wanted.WRITING_BACK: {"only_changes": True, "only_write_back": True},
    Wanted.THE_CHANGES: {"only_changes": True},
    Wanted.EVERYTHING: {},
}


def due() -> QuerySet[Standing]:
    """Finds the links that this server is to look at."""
    changes = Change.objects.filter(link=OuterRef("pk"), is_deletion=False)
    has_ebbed = Exists(changes) & ~Exists(changes.filter(at__gt=Now() - QUIET))
    has_waited = Exists(changes.filter(at__lt=Now() - LONGEST_DELAY))
    writes = ~Q(link__write_back={}) | Q(link__direction=Link.Direction.OUT)
    follows = writes & Q(in_step_at__isnull=False) & (has_ebbed | has_waited)
    return Standing.objects.filter(
        Q(next_sync_at__lte=Now()) | follows | ~Q(problem=""),
        resting_until__lte=Now(),
        link__source__in=connections.here(),
    )


def thin_out_changes() -> None:
    sql.execute(THIN_OUT)


def look_at(link: Link) -> None:
    began = time.monotonic()
    try:
        with transaction.atomic():
            _look(link, began)
    except Outdated:
        pass  # It was edited since it was read. The next look has it as it is now.
    except (Refusal, Retry, psycopg.Error, db.Error) as error:
        took = timedelta(seconds=time.monotonic() - began)
        outcome.note_problem(link, explain(error), took)
        Standing.objects.filter(pk=link.pk).update(resting_until=Now() + REST_WHILE_AWAY + took)


def _look(link: Link, began: float) -> None:
    seconds = link.all_limits()["statement_timeout"]
    # The lock is another server's turn. A frozen one loses it with its connection.
    ((is_our_turn, _),) = sql.fetch(
        """SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0)),
                  set_config('idle_in_transaction_session_timeout', %s, true)""",
        [f"look at link {link.pk}", f"{seconds + 30:.0f}s"],
    )
    if not (is_our_turn and (standing := due().filter(pk=link.pk).first())):
        return
    current(link.pk, link.definition)
    changes: dict[str, object] = {}
    with connections.connect(link.source) as connection:
        if not Run.objects.filter(link_sync__link=link, ended_at=None).exists():
            is_time = Standing.objects.filter(pk=link.pk, next_sync_at__lte=Now()).exists()
            ((looked_at,),) = sql.fetch("SELECT statement_timestamp()")
            wanted = _what_is_wanted(link, standing, connection, seconds, is_time)
            if wanted in PARAMETERS:
                distribute_data(request_for(link, **PARAMETERS[wanted]))
            elif wanted == Wanted.NOTHING and (is_time or (link.is_out and standing.in_step_at)):
                changes["in_step_at"] = looked_at
            if is_time and link.interval:
                changes["next_sync_at"] = looked_at + link.interval
    outcome.clear_problem(link)
    # A link whose looks are costly gets fewer, however often its data changes.
    rest = max(timedelta(seconds=time.monotonic() - began), QUIET)
    Standing.objects.filter(pk=link.pk).update(resting_until=Now() + rest, **changes)


def _what_is_wanted(
    link: Link, standing: Standing, connection: Connection, seconds: float, is_time: bool
) -> Wanted:
    reading = partial(harmlessly, connection, seconds)
    may_start = is_time or standing.in_step_at is not None
    try:
        with transaction.atomic():
            if link.is_out:
                Change.objects.filter(link=link).delete()
                with reading():
                    table = OwnTable(link.definition, connection)
                    is_equal = table.is_equal(outcome.contents(link.pk))
                return Wanted.EVERYTHING if may_start and not is_equal else Wanted.NOTHING
            mirror = Mirror.of(link.pk, LinkedTable(link.definition, reading))
            wanted = _to_take_in(mirror) if is_time else Wanted.NOTHING
            return _to_write_back(mirror, is_time) if wanted == Wanted.NOTHING else wanted
    except (Outdated, psycopg.errors.QueryCanceled):
        # A run finds what an edit has changed, and has the time that a large table takes.
        return Wanted.EVERYTHING if may_start else Wanted.NOTHING


def _to_take_in(mirror: Mirror) -> Wanted:
    found = comparing.compare(mirror)
    if found.is_suspicious:
        last = Run.objects.filter(link_sync__link=mirror.link_id, link_sync__takes_in=True).first()
        has_asked = last and last.asks and last.can_be_retried
        return Wanted.AN_ANSWER if has_asked else Wanted.THE_CHANGES
    if _would_fare_better(mirror):
        return Wanted.EVERYTHING
    return Wanted.THE_CHANGES if found.count else Wanted.NOTHING


def _to_write_back(mirror: Mirror, is_time: bool) -> Wanted:
    were_changes, _ = Change.objects.filter(link=mirror.link_id, is_deletion=False).delete()
    if sql.execute(f"{comparing.unsettled(mirror, only_chosen=True)} LIMIT 1"):
        return Wanted.THE_CHANGES
    # The comparison has just found every row there, so one that was absent is back.
    if is_time and Cell.objects.filter(link=mirror.link_id, state=State.ABSENT).exists():
        return Wanted.THE_CHANGES
    may_be_due = were_changes or writing_back.has_open(mirror)
    if mirror.table.written and may_be_due and writing_back.find_due(mirror):
        # The run looks for itself, and only if it finds a note.
        Change.objects.create(link_id=mirror.link_id, is_deletion=False)
        return Wanted.WRITING_BACK
    return Wanted.NOTHING


def _would_fare_better(mirror: Mirror) -> bool:
    """Tries some of the bad rows and unknown values again, and takes that back."""
    sample = f"SELECT key FROM ({comparing.unsettled(mirror)}) AS keys ORDER BY random()"
    if not (keys := [key for (key,) in sql.fetch(f"{sample} LIMIT {TRIED_AGAIN}")]):
        return False
    count = f"SELECT count(*) FROM ({comparing.unsettled(mirror)}) AS keys"
    with _taken_back():
        before = sql.fetch(count)
        take_in(mirror, keys_of(keys))
        return sql.fetch(count) < before


@contextmanager
def _taken_back() -> Iterator[None]:
    with transaction.atomic():
        yield
        transaction.set_rollback(True)
