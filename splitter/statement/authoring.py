"""A user's own component that works on a data source."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import psycopg

from splitter.engine.authoring import Rows, as_given, cleaned
from splitter.engine.component import Result
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.statement.component import SourceComponent, bound, guard
from splitter.statement.forms import Limits
from splitter.statement.sources import Connection
from splitter.statement.text import Sql


@dataclass
class SourceRows(Rows):
    connection: Connection
    """In the chunk's transaction. Only what is written through it is done exactly once."""

    def execute(self, statement: str, **values: Any) -> psycopg.RawCursor[tuple[Any, ...]]:
        """Binds `:ids`, and each `:name` that is among `values` or the parameters."""
        query = bound(Sql.read(statement), self.step, self.keys, self.parameters | values)
        cursor = psycopg.RawCursor(self.connection).execute(*query)
        changes = not str(cursor.statusmessage).startswith("SELECT")
        if changes and not self.step.run.frozen["allow_more_rows"]:
            guard(cursor.rowcount, self.keys)
        return cursor


class OnSource(SourceComponent):
    source = ""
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

    def apply(self, connection: Connection, step: Step, keys: Keys) -> Result:
        rows = SourceRows(step, keys, cleaned(self.form, step.run.frozen["given"]), connection)
        self.work(rows)
        return rows.result
