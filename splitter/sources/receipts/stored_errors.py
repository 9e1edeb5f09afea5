"""Cleans the errors that version 0.1.0 stored with the values of a source's rows in them."""

import re

from splitter.engine.db.errors import HIDDEN

# PostgreSQL's details that hold a row or a part of one. Python and PostgreSQL both read this.
ROW_DETAIL = r"\s(DETAIL:|Failing row contains|Key \(|Partition key of the failing row).*"
QUOTED_VALUE = re.compile(r'(?<=: )".*"|(?<=value )".*"(?= is out of range)|(?<=Token )".*"', re.S)
PYTHON_ERROR = re.compile(r"\w+(Error|Exception|Exist): |Its chunk killed")
POSTGRESQLS_OWN = re.compile(
    r"(new row|null value|duplicate key|conflicting key|insert or update|update or delete) "
    r"|(invalid input|malformed|value|division by|numeric field|more than one row|no partition) "
    r"|(date/time field value|\w+) out of range"
)
WITHHELD = "Its message is removed, because it may have quoted the row. A retry gives a new one."


def clean_message(text: str) -> str:
    """Cleans a text that may quote an error, such as a line of the log."""
    return QUOTED_VALUE.sub(HIDDEN, re.sub(ROW_DETAIL, "", text, flags=re.S))


def clean_failure(error: str) -> str:
    """Cleans a failed key's error.

    It was PostgreSQL's message, a full stop, and any detail at all.
    """
    error = clean_message(error)
    if PYTHON_ERROR.match(error):
        return error
    # In a trigger's own message, nothing tells a value from a word.
    message, stop, _ = error.partition(". ")
    return message + stop.strip() if POSTGRESQLS_OWN.match(message) else WITHHELD
