"""Cleans the errors that version 0.1.0 stored with the values of a source's rows in them."""

import re

from splitter.engine.errors import HIDDEN

# PostgreSQL's details that hold a row or a part of one. Python and PostgreSQL both read this.
ROW_DETAIL = r"\s(DETAIL:|Failing row contains|Key \(|Partition key of the failing row).*"
QUOTED_VALUE = re.compile(r'(?<=: )".*"|(?<=value )".*"(?= is out of range)|(?<=Token )".*"', re.S)
PYTHON_ERROR = re.compile(r"\w+: ")


def clean_message(text: str) -> str:
    """For a text that may quote an error, such as a line of the log."""
    return QUOTED_VALUE.sub(HIDDEN, re.sub(ROW_DETAIL, "", text, flags=re.S))


def clean_failure(error: str) -> str:
    """A failed key's error was PostgreSQL's message, a full stop, and any detail at all."""
    error = clean_message(error)
    message, stop, _ = error.partition(". ")
    return error if PYTHON_ERROR.match(error) else message + stop.strip()
