"""Runs the statements of every chunk as prepared ones, with their values bound on the server.

Planning them took longer than running them, and Django would quote a chunk's keys into the text.
"""

from typing import Any, TypeVar

import psycopg
from django.db import connection
from django.db.models import Model
from psycopg.rows import RowFactory, kwargs_row, tuple_row

from console.kit.sql import Parameters

M = TypeVar("M", bound=Model)


def execute(
    statement: str, parameters: Parameters, rows: RowFactory[Any] = tuple_row
) -> psycopg.Cursor[Any]:
    connection.ensure_connection()
    # Django switches preparing off, and its own cursors never prepare.
    connection.connection.prepare_threshold = 0
    with connection.wrap_database_errors:
        cursor = psycopg.Cursor(connection.connection, row_factory=rows)
        # Binary, because Django has taken the JSON loader off the text format.
        return cursor.execute(statement, parameters, binary=True)


def first(model: type[M], statement: str, parameters: Parameters) -> M | None:
    return execute(statement, parameters, kwargs_row(model)).fetchone()
