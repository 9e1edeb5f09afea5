"""Reads linked rows again, just before something is done on the strength of them."""

import os
import socket
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

import psycopg
from django import db
from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from console.kit import sql
from console.kit.refusal import Refusal
from splitter.engine.component import Retry
from splitter.engine.db.errors import explain
from splitter.links.models import Link
from splitter.links.sync import outcome
from splitter.links.sync.mirror import Mirror
from splitter.links.sync.taking_in import take_in
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import LinkedTable
from splitter.sources import connections
from splitter.sources.connections import Connection
from splitter.sources.looking import harmlessly

# Others wait behind whoever asks.
SECONDS = 10


class Reread(NamedTuple):
    """The keys that are in neither have changed, and were taken in."""

    unchanged: set[str]
    unfit: set[str]
    """Their rows are gone or bad, so what is stored of them cannot be relied on."""


def links_of(kind: str) -> list[Link]:
    links = Link.objects.filter(kind=kind, direction=Link.Direction.IN)
    return list(links.annotate(is_away=Q(standing__away_until__gt=Now())))


def reread(link: Link, keys: Sequence[str]) -> Reread | None:
    """Returns None if the source cannot be asked now."""
    if link.is_away or link.source not in connections.here():  # type: ignore[attr-defined]
        return None
    began = time.monotonic()
    try:
        with connections.connect(link.source) as connection, transaction.atomic():
            sql.execute(
                f"""SET LOCAL lock_timeout = '2s';
                    SET LOCAL idle_in_transaction_session_timeout = '{2 * SECONDS}s'"""
            )
            table = LinkedTable(link.definition, partial(_reading, connection))
            found = _reread(Mirror.of(link.pk, table), keys)
    except db.OperationalError:
        return None  # A sync holds the rows just now.
    except (Refusal, Retry, psycopg.Error) as error:
        outcome.note_problem(link, explain(error), timedelta(seconds=time.monotonic() - began))
        return None
    outcome.clear_problem(link)
    return found


@contextmanager
def _reading(connection: Connection) -> Iterator[Connection]:
    """Hangs up on a source that does not answer.

    No time-out of PostgreSQL's ends a query that PgBouncer holds back while its server is away.
    """
    has_hung_up, patience = threading.Event(), 1.5 * SECONDS

    def hang_up() -> None:
        has_hung_up.set()
        with suppress(OSError):
            line.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(connection.fileno())) as line:
        timer = threading.Timer(patience, hang_up)
        timer.start()
        try:
            with harmlessly(connection, SECONDS):
                yield connection
        except psycopg.Error:
            if has_hung_up.is_set():
                raise Retry(f"The source has not answered for {patience:g} s.") from None
            raise
        finally:
            timer.cancel()
            timer.join()


def _reread(mirror: Mirror, texts: Sequence[str]) -> Reread:
    keys = keys_of(texts)
    mirror.take_up_edits()
    with mirror.table.reading() as connection:
        theirs = mirror.table.hashes(connection, keys)
    ours = mirror.hashes(keys)
    if changed := [key for key in theirs if theirs[key] != ours.get(key)]:
        take_in(mirror, keys_of(changed))
    bad = set(outcome.bad_rows(mirror.link_id).filter(key__in=texts).values_list("key", flat=True))
    return Reread(theirs.keys() - bad - set(changed), bad | (set(texts) - theirs.keys()))
