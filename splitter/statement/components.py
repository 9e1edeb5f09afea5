from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import psycopg

from splitter.engine.component import Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.statement import rehearsal, sources, text
from splitter.statement.component import SourceComponent, bound, guard
from splitter.statement.forms import StatementParameters
from splitter.statement.sources import Connection

read = lru_cache(maxsize=8)(text.statement)


@register
class Statement(SourceComponent):
    name = "statement"
    label = "SQL statement"
    form = StatementParameters
    chunk_size = 10_000
    permission = "statement.write_sql"
    panel = "statement/panel.html"
    form_panel = "statement/form_panel.html"

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        words = " ".join(frozen["statement"].split())
        return f"SQL on {frozen['source']}: {words[:60]}{'…' * (len(words) > 60)}"

    def known_sources(self) -> list[str]:
        return sources.known()

    def query(self, run: Run) -> tuple[str, Mapping[str, Any]]:
        return run.frozen["select"], {}

    def apply(self, connection: Connection, step: Step, keys: Keys) -> Result:
        statement = bound(read(step.run.frozen["statement"]), step, keys, {})
        rows = psycopg.RawCursor(connection).execute(*statement).rowcount
        if not step.run.frozen["allow_more_rows"]:
            guard(rows, keys)
        return Result({"rows_affected": rows} if rows >= 0 else {})


@register
class Rehearsal(Statement):
    """A run, so that a server with the source does it, and it can be watched and cancelled."""

    name = "rehearsal"
    label = "Rehearsal"
    listed = False
    notifies = False
    panel = "statement/report.html"

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"Rehearsal of {super().title(request, frozen)}"

    def next_step(self, run: Run) -> Selection | None:
        if run.steps.exists():
            return None
        return Selection("Rehearsal", [], rehearsal.rehearse(self, run))

    def halt(self, run: Run) -> list[Any]:
        return []

    def purge(self, run: Run) -> None:
        """It left nothing on the source."""

    def repeats(self, run: Run) -> int:
        return 0
