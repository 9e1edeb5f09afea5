from functools import cache

from django.db import ProgrammingError
from django.db.migrations.loader import MigrationLoader

from console.kit import sql
from console.kit.refusal import some


def mismatch() -> str:
    """Says why this code must not work on this database, or nothing."""
    known = known_migrations()
    ours = {app for app, _ in known}
    try:
        rows = sql.fetch("SELECT app, name FROM django_migrations")
    except ProgrammingError:
        rows = []  # The database is empty.
    applied = {(app, name) for app, name in rows if app in ours}
    if newer := applied - known:
        return f"The database is newer than this code ({_names(newer)}). Upgrade this server."
    if missing := known - applied:
        return f"The database is older than this code ({_names(missing)}). Run `migrate` first."
    return ""


@cache
def known_migrations() -> frozenset[tuple[str, str]]:
    """Lists the migrations that the code had at its start.

    An upgrade replaces the files under a running worker.
    """
    migrations = MigrationLoader(None).disk_migrations
    replaced = (name for each in migrations.values() for name in each.replaces)
    return frozenset({*migrations, *replaced})


def _names(migrations: frozenset[tuple[str, str]] | set[tuple[str, str]]) -> str:
    return some([".".join(each) for each in sorted(migrations)], 3)
