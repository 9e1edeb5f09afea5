"""Takes the values of a source's rows out of the messages that its own functions raise."""

import re
from contextlib import suppress

import psycopg

from splitter.engine.db import errors
from splitter.sources.connections import Connection
from splitter.sources.statements import routines

FUNCTION = re.compile(r'(?:"([^"]+)"|([\w$]+))\(')
WORD = re.compile(r"\w+")
# From the first letter or digit to the last, between two spaces.
TERM = re.compile(r"\w(?:\S*\w)?")


def explain(connection: Connection, error: Exception, key: object = "") -> str:
    """Words an error without the values in it.

    A word that stands neither in the functions' code nor in the key came from a row.
    """
    message, cause = errors.explain(error), errors.database_error(error)
    if not (cause and errors.was_raised(cause)):
        return message
    names = [quoted or plain for quoted, plain in FUNCTION.findall(cause.diag.context or "")]
    known = set(WORD.findall(str(key)))
    # The savepoint keeps a failure here from spoiling the caller's transaction.
    with suppress(psycopg.errors.InsufficientPrivilege), connection.transaction():
        for code in routines.code_of(connection, names).values():
            # A placeholder of format() may stand against a word.
            known.update(WORD.findall(code), WORD.findall(re.sub("%[sIL]", " ", code)))
    return TERM.sub(
        lambda term: term[0] if known.issuperset(WORD.findall(term[0])) else errors.HIDDEN, message
    )
