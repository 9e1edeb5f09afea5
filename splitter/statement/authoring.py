"""A user's own component that works on a data source."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import psycopg

from splitter.engine.authoring import OwnCode, Rows, as_given
from splitter.engine.component import Context, Result, cleaned
from splitter.engine.keys import Keys
from splitter.engine.request import Request
from splitter.sources.connections import Connection
from splitter.sources.forms import Limits
from splitter.sources.frozen import SourceSettings
from splitter.sources.session import Session, open_session
from splitter.sources.source_component import require_source
from splitter.sources.sql.changes import changes_of
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.text import Sql
from splitter.sources.statements import trial
from splitter.statement.rechecking import Rechecking, guard


class OwnSettings(SourceSettings):
    given: dict[str, Any]
    """The parameters of the user's form, as text."""

    @property
    def identity(self) -> object:
        return {name: each for name, each in self.given.items() if name not in Limits.base_fields}


@dataclass
class SourceRows(Rows):
    key_type: KeyType

    @property
    def connection(self) -> Connection:
        """In the chunk's transaction. Only what is written through it is done exactly once."""
        return self.context.state(open_session).connection

    @cached_property
    def ids(self) -> list[Any]:
        """In the key's own type. A key of several columns is a tuple."""
        if not (self.key_type.is_nested or self.key_type.needs_exact_texts):
            return self.keys.values
        rows = self.connection.execute(self.key_type.rows("%s"), [self.keys.literal])
        return [row if len(row) > 1 else row[0] for row in rows]

    @property
    def sql(self) -> str:
        """A SELECT of the keys. The columns of a key that has several are key1, key2 and so on."""
        if not (self.key_type.is_nested or self.key_type.needs_exact_texts):
            return super().sql
        names = ", ".join(self.key_type.names) if len(self.key_type.types) > 1 else "id"
        return f"SELECT * FROM ({self.key_type.rows(f'ARRAY({super().sql})')}) AS keys ({names})"

    def execute(self, statement: str, **values: Any) -> psycopg.RawCursor[tuple[Any, ...]]:
        """Binds `:ids`, and each `:name` that is among `values` or the parameters."""
        read = Sql.read(statement)
        values = _values(self.context.state(open_session), self.parameters) | values
        self._try_once(read, values)
        query, bound = read.bind({**values, "ids": self.keys.literal}, self.key_type)
        cursor = psycopg.RawCursor(self.connection).execute(query, bound)
        changes = not str(cursor.statusmessage).startswith("SELECT")
        if changes and not self.context.settings.allow_more_rows:
            guard(cursor.rowcount, self.keys)
        return cursor

    def _try_once(self, statement: Sql, values: Mapping[str, Any]) -> None:
        """Looks for a stray OR. An INSERT is only read, as a program may log each chunk."""
        tried = self.context.state(_statements_tried)
        if "ids" not in statement.names or hash(statement.text) in tried:
            return
        if verbs := {change.verb for change in changes_of(statement)}:
            if "INSERT" in verbs:
                trial.refuse_stray_or(statement)
            else:
                trial.require_no_change(self.connection, statement, values, self.key_type)
        tried.add(hash(statement.text))


class OnSource(Rechecking[OwnSettings], OwnCode[OwnSettings]):
    settings_type = OwnSettings
    permission = "statement.write_sql"
    source = ""
    recheck = True
    allow_more_rows = False
    safe_to_repeat = False

    def __init__(self) -> None:
        self.form = type(self.form.__name__, (Limits, self.form), {})

    def select(self, parameters: dict[str, Any]) -> str:
        """Gives a SELECT of keys, in which `:name` stands for that parameter."""
        raise NotImplementedError

    def freeze(self, request: Request) -> OwnSettings:
        values = cleaned(self.form, request.parameters)
        require_source(self.source.lower())
        return OwnSettings(
            **{name: values[name] for name in Limits.base_fields},
            source=self.source.lower(),
            allow_more_rows=self.allow_more_rows,
            safe_to_repeat=self.safe_to_repeat,
            given=as_given(self.form, request.parameters),
        )

    def query(self, session: Session) -> tuple[str, Mapping[str, Any]]:
        parameters = self.parameters_of(session.run, OwnSettings.of(session.run).given)
        return self.select(parameters), _values(session, parameters)

    def rechecks(self, settings: OwnSettings) -> bool:
        return self.recheck

    def apply(self, context: Context[OwnSettings], keys: Keys, key_type: KeyType) -> Result:
        rows = SourceRows(
            context, keys, self.parameters_of(context.run, context.settings.given), key_type
        )
        self.work(rows)
        return rows.result


def _values(session: Session, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Gives what `:name` stands for. An input that has passed no form keeps its own type."""
    inputs = session.run.inputs
    return {
        name: session.inputs[name] if name in inputs and value is inputs[name].value else value
        for name, value in parameters.items()
    }


def _statements_tried(context: Context[OwnSettings]) -> set[int]:
    return set()
