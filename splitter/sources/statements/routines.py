"""Reads the code of a source's own functions and procedures."""

from collections.abc import Iterable

from splitter.sources.connections import Connection

CODE = """
    SELECT proname, string_agg(pg_get_functiondef(oid), ' ') FROM pg_proc
    WHERE proname = ANY(%s) AND prokind IN ('f', 'p')
      AND pronamespace <> 'pg_catalog'::regnamespace
    GROUP BY proname
"""


def code_of(connection: Connection, names: Iterable[str]) -> dict[str, str]:
    """Reads routines' code by name, whatever their schemas and arguments.

    A name that no routine has is left out.
    """
    return dict(connection.execute(CODE, [list(names)]).fetchall())
