"""Checks a table job against its source, before anything is selected or changed."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import psycopg

from console.kit.refusal import Refusal
from splitter.engine.component import Context
from splitter.engine.db.errors import explain, is_transient
from splitter.sources.holds import replicas
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import PLACE, Relation, columns_sql, quoted
from splitter.sources.schema.effects import Effect
from splitter.sources.selections import recheck
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session
from splitter.sources.source_component import Examined
from splitter.sources.sql import outline
from splitter.sources.sql.changes import changes_of
from splitter.sources.sql.obstacles import first_obstacle
from splitter.sources.sql.outline import Table
from splitter.sources.sql.text import Sql
from splitter.sources.statements import routines
from splitter.sources.tables import archive, family
from splitter.sources.tables.frozen import TableSettings, TableStep, enclosed
from splitter.sources.tables.table_work import archive_session


def examine(context: Context[TableSettings]) -> Examined:
    session, settings = Session.of(context), context.settings
    connection = session.connection
    with session.transaction():
        table = catalog.named(connection, settings.table)
        catalog.require_plain_table(table)
        key = key_of(table, settings)
        if settings.action == "update":
            values = _values(session, table, key, settings)
            effects = [Effect(table, "UPDATE", frozenset(values), tuple(key))]
            assignments = ", ".join(f"{quoted(name)} = {each}" for name, each in values.items())
            statement = f"UPDATE {table.sql} SET {assignments} WHERE {settings.condition}"
            warnings, is_tangled = [], False
        else:
            found = family.read(connection, table.sql, settings.children)
            if settings.action == "archive":
                _require_apart(context, found.tables)
            effects = [Effect(table, "DELETE", key=tuple(key))]
            effects += [Effect(child, "DELETE") for child in found.tables[1:]]
            statement = f"DELETE FROM {table.sql} WHERE {settings.condition}"
            warnings, is_tangled = list(found.warnings(connection)), found.is_tangled
        _require_valid(session, statement)
        is_about_one_row = _check_where(session, selection_of(table, settings), statement, effects)
    is_copied = settings.action == "archive" and not settings.to_source
    effects = [
        replace(each, is_kept=bool(settings.undo_days), is_copied=is_copied) for each in effects
    ]
    if settings.key:
        warnings += _check_own_key(session, table, key, settings)
    if settings.to_source and not settings.undo_days:
        warnings += _check_archives_replicas(archive_session(context))
    selected = Selected(session, selection_of(table, settings), session.inputs)
    selected.is_unique = True
    step = TableStep(
        source_type=selected.key_type.types,
        table=table.sql,
        key=key,
        is_about_one_row=is_about_one_row,
        is_partitioned=table.is_partitioned,
        is_tangled=is_tangled,
    )
    return Examined(selected, step, effects, warnings)


def key_of(table: Relation, settings: TableSettings) -> list[str]:
    key = list(dict.fromkeys(table.column(name, "key").name for name in settings.key)) or table.key
    if tuple(key) == PLACE and settings.action == "update":
        raise Refusal(
            f"{table} has no primary key, and no unique index on columns that are not null, so its "
            "rows could not be told apart once they are changed. Add one, or name as key the "
            "columns that identify a row.",
            "key",
        )
    return key


def selection_of(table: Relation, settings: TableSettings) -> str:
    columns = ", ".join(columns_sql(key_of(table, settings)))
    return f"SELECT {columns} FROM {table.sql} WHERE {settings.condition}"


def _values(
    session: Session, table: Relation, key: list[str], settings: TableSettings
) -> dict[str, str]:
    """Gives the columns that an update sets, by their exact names, each with its SQL."""
    values = {}
    for name, value in settings.set.items():
        column = table.column(name, "set")
        if column.name in values:
            raise Refusal(f"The column {column.name} is set twice.", "set")
        if column.name in key:
            raise Refusal(
                f"{column.name} is part of the key, by which the run finds its rows, so it cannot "
                "be set. Name as key other columns that identify a row.",
                "set",
            )
        if column.is_generated or column.is_always_identity:
            raise Refusal(f"{column.name} is generated by PostgreSQL, and cannot be set.", "set")
        values[column.name] = enclosed(value)
    family.require_no_cascade(session.connection, table, values)
    for name, value in values.items():
        if read := sorted(values.keys() & {*_read_from_other_rows(session, table, value)}):
            raise Refusal(
                f"The value of {name} reads {read[0]} from other rows of {table}, which the job "
                "changes. Later chunks would see other values than earlier ones. Work them out "
                "into another table first.",
                "set",
            )
    return values


def _read_from_other_rows(session: Session, table: Relation, value: str) -> Iterator[str]:
    """Yields the names in each subquery and function that reads the table, also through views."""
    question = recheck.question_of(session.connection, Sql.read(f"SELECT {value}"), [])
    for query in outline.subqueries(question.parts):
        read = list(question.tables_in(query, set()))
        if table.name in (each.name for each in read):
            views = (question.view(each) or [] for each in read)
            yield from (part.name for each in (query, *views) for part in outline.everything(each))
    for code in routines.code_of(session.connection, question.functions).values():
        if table.name in (words := re.findall(r"\w+", f"{code} {code.lower()}")):
            yield from words


def _execute(session: Session, statement: str) -> psycopg.RawCursor[Any]:
    return psycopg.RawCursor(session.connection).execute(*Sql.read(statement).bind(session.inputs))


def _require_valid(session: Session, statement: str) -> None:
    """Has PostgreSQL check the names, the types and the login's rights, and run nothing."""
    try:
        _execute(session, f"EXPLAIN {statement}")
    except psycopg.Error as error:
        if is_transient(error):
            raise
        hint = f" {error.diag.message_hint}" if error.diag.message_hint else ""
        raise Refusal(f"PostgreSQL refuses the job: {explain(error)}{hint}") from error


def _check_where(session: Session, selection: str, statement: str, effects: list[Effect]) -> bool:
    """Refuses a `where` that cannot be tested again. Says whether it reads only its own row."""
    changes = changes_of(Sql.read(statement))
    question = recheck.question_of(session.connection, Sql.read(selection), changes)
    code = routines.code_of(session.connection, question.functions)
    obstacle = first_obstacle(question, code)
    for child in (each.table for each in effects[1:]):
        if any(_count_reads(query, child) > 1 for query in outline.subqueries(question.parts)):
            obstacle = f"it compares rows of {child} with each other, and the job removes some"
    if obstacle:
        raise Refusal(
            f"Each chunk tests where again, and this one cannot be, because {obstacle}. "
            "Rewrite it, or use an SQL statement with recheck off.",
            "where",
        )
    return not (code or any(outline.subqueries(question.parts)))


def _count_reads(query: outline.Parts, table: Relation) -> int:
    items = (
        item for each in (query, *outline.subqueries(query)) for item in outline.from_items(each)
    )
    return sum(isinstance(item, Table) and item.name == table.name for item in items)


def _require_apart(context: Context[TableSettings], tables: list[Relation]) -> None:
    live, other, schema = Session.of(context), archive_session(context), context.settings.to_schema
    with nullcontext() if other is live else other.connected().transaction():
        archive.require_apart(live.connection, other.connection, tables, schema)


def _check_archives_replicas(archive: Session) -> list[str]:
    if not replicas.may_lose_commits(archive):
        return []
    return [
        f"{archive.source} has replicas, but no synchronous one. If it fails over, it may lose the "
        "last rows that were archived. With undo_days, an undo could bring them back."
    ]


def _check_own_key(
    session: Session, table: Relation, key: list[str], settings: TableSettings
) -> list[str]:
    """Refuses a job's own key unless it identifies each row. Returns what to warn of."""
    names, columns = ", ".join(key), ", ".join(columns_sql(key))
    faults = {}
    if not table.requires(key):
        empty = f"WHERE NOT ({columns}) IS NOT NULL AND {settings.condition}"
        faults[empty] = "it is NULL in a row that matches"
    if not table.is_unique_on(key):
        repeated = f"WHERE ({columns}) IS NOT NULL GROUP BY {columns} HAVING count(*) > 1"
        faults[repeated] = "several rows have the same"
    for clause, fault in faults.items():
        with session.transaction(settings.select_timeout, "READ ONLY"):
            session.watch_client()
            if _execute(session, f"SELECT FROM {table.sql} {clause} LIMIT 1").rowcount:
                raise Refusal(
                    f"The key {names} does not identify the rows of {table}: {fault}.", "key"
                )
    if table.has_index_on(key):
        return []
    return [f"{table} has no index on {names}, so each chunk reads all of it."]
