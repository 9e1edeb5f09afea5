"""A user's own component that works on a data source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import psycopg

from splitter.engine.authoring import Rows, as_given, cleaned
from splitter.engine.component import Result
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.sources.component import SourceComponent, bound, guard
from splitter.sources.connections import Connection
from splitter.sources.forms import Limits
from splitter.sources.session import Session
from splitter.sources.sql.changes import changes_of
from splitter.sources.sql.text import Sql
from splitter.sources.statements import trial


@dataclass
class SourceRows(Rows):
    session: Session

    @property
    def connection(self) -> Connection:
        """In the chunk's transaction. Only what is written through it is done exactly once."""
        return self.session.connection

    def execute(self, statement: str, **values: Any) -> psycopg.RawCursor[tuple[Any, ...]]:
        """Binds `:ids`, and each `:name` that is among `values` or the parameters."""
        read, values = Sql.read(statement), self.parameters | values
        self._try_once(read, values)
        cursor = psycopg.RawCursor(self.connection).execute(
            *bound(read, self.step, self.keys, values)
        )
        changes = not str(cursor.statusmessage).startswith("SELECT")
        if changes and not self.step.run.frozen["allow_more_rows"]:
            guard(cursor.rowcount, self.keys)
        return cursor

    def _try_once(self, statement: Sql, values: Mapping[str, Any]) -> None:
        """A program may well insert a row for each chunk, so an INSERT is only read."""
        tried = self.session.kept.setdefault("tried", set())
        if "ids" not in statement.names or hash(statement.text) in tried:
            return
        if verbs := {change.verb for change in changes_of(statement)}:
            if "INSERT" in verbs:
                trial.refuse_stray_or(statement)
            else:
                key_type = self.step.context["source_type"]
                trial.require_no_change(self.connection, statement, values, key_type)
        tried.add(hash(statement.text))


class OnSource(SourceComponent):
    source = ""
    recheck = True
    allow_more_rows = False
    safe_to_repeat = False

    def __init__(self) -> None:
        self.form = type(self.form.__name__, (Limits, self.form), {})

    def select(self, parameters: dict[str, Any]) -> str:
        """A SELECT of keys, in which `:name` stands for that parameter."""
        raise NotImplementedError

    def work(self, rows: SourceRows) -> None:
        raise NotImplementedError

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values = cleaned(self.form, given)
        return {
            **{name: values[name] for name in Limits.base_fields},
            "source": self.source.lower(),
            "allow_more_rows": self.allow_more_rows,
            "safe_to_repeat": self.safe_to_repeat,
            "given": as_given(self.form, given),
        }

    def query(self, run: Run) -> tuple[str, Mapping[str, Any]]:
        parameters = cleaned(self.form, run.frozen["given"])
        return self.select(parameters), parameters

    def identity(self, request: Request, frozen: dict[str, Any]) -> object:
        given = frozen["given"].items()
        return {name: value for name, value in given if name not in Limits.base_fields}

    def rechecks(self, run: Run) -> bool:
        return self.recheck

    def apply(self, session: Session, step: Step, keys: Keys) -> Result:
        rows = SourceRows(step, keys, cleaned(self.form, step.run.frozen["given"]), session)
        self.work(rows)
        return rows.result
