"""What an error means for a run, and how it is told without the values of anyone's rows."""

import re

import psycopg
from django import db

from console.kit.refusal import Refusal

# Deadlock and serialisation, a lost connection, a shutdown, a lock time-out, too many clients, a
# session that was ended for the length of its transaction, and a server that is read-only, as it
# is for a moment in a failover.
TRANSIENT = ("40", "08", "57P", "55P03", "53300", "25P03", "25P04", "25006")
# The classes of PostgreSQL's own errors that no row causes: those of transactions, logins, names,
# syntax, rights, resources, operators, configuration and the server itself.
NO_ROWS_FAULT = (
    *("0A", "0B", "0L", "0P", "24", "25", "26", "28", "2B", "2D", "34", "3B", "3D", "3F"),
    *("42", "53", "55", "57", "58", "72", "F0", "HV", "XX"),
)
DATA_EXCEPTION = "22"
# Bad syntax and unknown names. They are a row's fault if its value is read as a search or a name.
UNREADABLE = ("42601", "42602", "42P01", "42704")
READS_STATEMENTS = ("parse_", "analyze", "rewrite", "pl_", "scan.l", "gram.y")
# A data exception gives the value between quotes, in the server's language, or after a colon.
VALUE = re.compile(r"""["«»„“].*["«»“”]|(?<=: ).+""", re.DOTALL)
HIDDEN = "…"


def database_error(error: BaseException) -> psycopg.Error | None:
    cause = error.__cause__ if isinstance(error, db.Error) else error
    return cause if isinstance(cause, psycopg.Error) else None


def was_raised(error: psycopg.Error) -> bool:
    """Says whether it comes from a RAISE in a trigger or function, and not from
    PostgreSQL itself.
    """
    return error.diag.source_function in ("exec_stmt_raise", "exec_stmt_assert")


def is_about_a_value(error: psycopg.Error) -> bool:
    """Says whether PostgreSQL could not take a value, which its message then quotes."""
    found = error.diag
    if error.sqlstate in UNREADABLE:
        in_the_statement = found.statement_position or found.internal_position
        return not (in_the_statement or str(found.source_file).startswith(READS_STATEMENTS))
    return str(error.sqlstate).startswith(DATA_EXCEPTION)


def is_transient(error: BaseException) -> bool:
    if (cause := database_error(error)) and cause.sqlstate:
        # A trigger that raises such a code for a row would do so for ever.
        return cause.sqlstate.startswith(TRANSIENT) and not was_raised(cause)
    return isinstance(
        cause or error, psycopg.OperationalError | psycopg.InterfaceError | db.InterfaceError
    )


def may_come_from_a_row(error: BaseException) -> bool:
    if is_transient(error):
        return False
    cause = database_error(error)
    if not (cause and cause.sqlstate) or was_raised(cause) or is_about_a_value(cause):
        return True
    # A row that breaks a row-level security policy has the code of a missing privilege.
    breaks_a_policy = cause.diag.source_function == "ExecWithCheckOptions"
    return breaks_a_policy or not cause.sqlstate.startswith(NO_ROWS_FAULT)


def explain(error: BaseException) -> str:
    """Words the error as a sentence that may be stored, and shown to whoever may see runs.

    PostgreSQL's detail is left out, because it holds whole rows.
    """
    if (cause := database_error(error)) and (message := cause.diag.message_primary):
        if is_about_a_value(cause) and not was_raised(cause):
            message = VALUE.sub(HIDDEN, message)
        return f"{message.removesuffix('.')}."
    if isinstance(error, Refusal):
        return str(error)
    # A user's exception may quote one of the database's.
    text = str(error).partition("\nDETAIL:")[0]
    own = type(error).__module__.startswith(("splitter.", "psycopg", "django.db"))
    return " ".join(text.split()) if own else f"{type(error).__name__}: {text}"
