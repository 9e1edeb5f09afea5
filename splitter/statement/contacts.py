"""Each server tests the data sources when it starts, and whenever someone asks."""

import psycopg
from django.db.models import QuerySet
from django.db.models.functions import Now

from console.kit.refusal import Refusal
from console.kit.sql import storable
from splitter.engine.db.errors import explain
from splitter.engine.models import Server
from splitter.engine.models.server import LIVE
from splitter.engine.timing import DEAD_AFTER
from splitter.sources import connections
from splitter.statement.models import Contact

State = Contact.State


def ask(contacts: QuerySet[Contact]) -> int:
    """Returns how many servers will answer."""
    live = Server.objects.filter(LIVE).values("name")
    return contacts.filter(server__in=live).update(state=State.ASKED)


def news(server: str) -> tuple[QuerySet[Contact], QuerySet[Contact], QuerySet[Server]]:
    """Finds what calls for a test: a request, a server that was removed, or one that may bring a
    source.
    """
    return (
        Contact.objects.filter(server=server, state=State.ASKED),
        Contact.objects.exclude(server__in=Server.objects.values("name")),
        Server.objects.filter(started_at__gt=Now() - DEAD_AFTER),
    )


def answer(server: Server) -> None:
    known = connections.known()
    Contact.objects.exclude(source__in=known, server__in=Server.objects.values("name")).delete()
    found = {each.source: each for each in Contact.objects.filter(server=server.name)}
    for name in known:
        last = found.get(name)
        if last is None or last.state == State.ASKED or last.instance != server.instance:
            state, finding = _test(name)
            result = {"state": state, "finding": storable(finding), "tested_at": Now()}
            Contact.objects.update_or_create(
                server=server.name, source=name, defaults={**result, "instance": server.instance}
            )


def _test(name: str) -> tuple[State, str]:
    if name not in connections.here():
        return State.NOT_SET, f"It lacks {connections.variable(name)}, and gets none of its tasks."
    try:
        with connections.connect(name) as connection:
            ((read_only,),) = connection.execute("SHOW transaction_read_only")
            info, mode = connection.info, ", read-only" if read_only == "on" else ""
            return State.REACHED, (
                f"Database {info.dbname} on {info.host}:{info.port}, as {info.user}. "
                f"PostgreSQL {info.server_version // 10000}{mode}."
            )
    except (Refusal, connections.Unreachable, psycopg.Error) as error:
        return State.FAILED, explain(error)
