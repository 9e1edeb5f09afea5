"""Data sources: PostgreSQL URLs that live in the environment, and nowhere else."""

import re
from typing import Any

import psycopg
from django.conf import settings
from psycopg.conninfo import conninfo_to_dict

from console.kit import environment
from console.kit.refusal import Refusal
from splitter.engine.component import Retry
from splitter.engine.db.errors import explain
from splitter.engine.models import Server

Connection = psycopg.Connection[tuple[Any, ...]]

OFFER = "source "
# As PostgreSQL and PgBouncer word it.
REFUSED = "password|authentication|does not exist|no such|pg_hba|permission|not permitted"


class Unreachable(Retry):
    @property
    def is_lasting(self) -> bool:
        """Whether the server answered, and said no. libpq gives no code for a failed login."""
        return bool(re.search(REFUSED, str(self)))


def here() -> list[str]:
    return list(environment.named("source"))


def known() -> list[str]:
    """Lists the sources that any server has.

    The web process and commands may lack a source that workers have.
    """
    offers = (offer for each in Server.objects.values_list("offers", flat=True) for offer in each)
    return sorted({*here(), *(each[len(OFFER) :] for each in offers if each.startswith(OFFER))})


def variable(name: str) -> str:
    return f"LOADSPLITTER_SOURCE_{name.upper()}"


def connect(name: str) -> Connection:
    options = {**settings.CONNECTION_DEFAULTS, **_options(name), "client_encoding": "UTF8"}
    if "," in str(options.get("host")):
        # After a failover, the first host may still answer, as a standby.
        options.setdefault("target_session_attrs", "read-write")
    try:
        # Unprepared, so that each chunk is planned for its own keys.
        connection = psycopg.connect(**options, autocommit=True, prepare_threshold=None)
    except psycopg.Error as error:
        raise Unreachable(f"The source {name} cannot be reached: {explain(error)}") from None
    # A transaction that has waited for a lock must see what its holder committed.
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    return connection


def _options(name: str) -> dict[str, Any]:
    if name not in here():
        raise Refusal(f"{variable(name)} is not set on this server.")
    # libpq quotes what it cannot parse, and takes the rest of a password with a bare @ or / for
    # the host, port or database, which its errors name.
    malformed = Refusal(
        f"{variable(name)} is not a URL of the form postgresql://user:password@host:port/database. "
        "In a password, write @ as %40, / as %2F and % as %25."
    )
    try:
        options = conninfo_to_dict(environment.named("source")[name])
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    place = f"{options.get('host', '')}{options.get('dbname', '')}"
    if "@" in place or not re.fullmatch("[0-9,]*", str(options.get("port", ""))):
        raise malformed
    return options
