from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import psycopg

from console.kit.refusal import some
from splitter.engine.chunks import takeover
from splitter.engine.component import Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.sources import connections
from splitter.sources.component import SourceComponent, bound, guard
from splitter.sources.session import Session
from splitter.sources.sql import outline, text
from splitter.sources.sql.changes import Change, changes_of
from splitter.sources.sql.question import Question
from splitter.sources.sql.text import Sql
from splitter.sources.statements import trial
from splitter.statement import rehearsal
from splitter.statement.forms import RehearsalParameters, StatementParameters


@lru_cache(maxsize=8)
def checked(statement: str) -> Sql:
    """Asked for each chunk, because a run of an earlier version began without a trial."""
    read = text.statement(statement)
    trial.refuse_stray_or(read)
    return read


@register
class Statement(SourceComponent):
    name = "statement"
    label = "SQL statement"
    form = StatementParameters
    chunk_size = 10_000
    permission = "statement.write_sql"
    panel = "statement/panel.html"
    form_panel = "statement/form_panel.html"

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        changes = changes_of(text.statement(frozen["statement"]))
        if frozen["recheck"]:
            Question(text.selection(frozen["select"]), changes).require_askable()
        return frozen

    def identity(self, request: Request, frozen: dict[str, Any]) -> object:
        texts = [Sql.read(frozen[name]).essence for name in ("select", "statement")]
        return [frozen["source"], *texts]

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        words = " ".join(frozen["statement"].split())
        return f"SQL on {frozen['source']}: {words[:60]}{'…' * (len(words) > 60)}"

    def known_sources(self) -> list[str]:
        return connections.known()

    def begin(self, run: Run) -> None:
        """Keys that were done in one table, or by other work, must not be left out of this."""
        for earlier in run.lineage()[1:]:
            if not takeover.count_done([earlier]):
                continue
            # Whoever names the run to take over vouches for it. A chain's new job may be anything.
            is_replaced = run.job_id and run.job_id != earlier.job_id
            for names in (_tables, _key_columns, _work) if is_replaced else (_tables, _key_columns):
                before, now = (
                    names(text.statement(each.frozen["statement"])) for each in (earlier, run)
                )
                if before and now and before.isdisjoint(now):
                    raise takeover.Impossible(
                        f"{earlier} was about {some(sorted(before))}, and this request is about "
                        f"{some(sorted(now))}, so their keys do not mean the same rows."
                    )

    def query(self, run: Run) -> tuple[str, Mapping[str, Any]]:
        return run.frozen["select"], {}

    def rechecks(self, run: Run) -> bool:
        return bool(run.frozen["recheck"])

    def changes(self, run: Run) -> list[Change]:
        return changes_of(text.statement(run.frozen["statement"]))

    def try_out(self, session: Session, source_type: str) -> None:
        statement = text.statement(session.run.frozen["statement"])
        with session.work_transaction():
            session.watch_client()
            trial.require_no_change(session.connection, statement, {}, source_type)
            raise psycopg.Rollback

    def apply(self, session: Session, step: Step, keys: Keys) -> Result:
        statement = bound(checked(step.run.frozen["statement"]), step, keys, {})
        rows = psycopg.RawCursor(session.connection).execute(*statement).rowcount
        if not step.run.frozen["allow_more_rows"]:
            guard(rows, keys)
        return Result({"rows_affected": rows} if rows >= 0 else {})

    def finish(self, run: Run) -> None:
        counters = run.counters()
        keys, unmatched = takeover.count_done([run]), counters.get("no_longer_matched", 0)
        # The count of a SELECT or a CALL says nothing about what it has changed.
        is_counted = any(change.is_main for change in self.changes(run))
        rows = counters.get("rows_affected", 0) if is_counted else keys - unmatched
        if rows < keys / 2:
            cause = "Do the keys fit the statement, and is its own condition right?"
            if unmatched:
                cause = f"Of those keys, {unmatched:,} no longer matched the selection."
            run.note(
                "The statement affected far fewer rows than keys were done: "
                f"{rows:,} for {keys:,}. {cause}"
            )


@register
class Rehearsal(Statement):
    """A run, so that a server with the source does it, and it can be watched and cancelled."""

    name = "rehearsal"
    label = "Rehearsal"
    form = RehearsalParameters
    listed = False
    notifies = False
    panel = "statement/report.html"

    def identity(self, request: Request, frozen: dict[str, Any]) -> None:
        """Rehearsals change nothing, and so may overlap."""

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


def _tables(statement: Sql) -> set[str]:
    return {change.table.name for change in changes_of(statement)}


def _key_columns(statement: Sql) -> set[str]:
    changes = changes_of(statement)
    return {f"{change.table.name}.{name}" for change in changes for name in change.key_columns}


def _work(statement: Sql) -> set[str]:
    """What it does to which table and column or, where it does not say, the routines it calls."""
    found = set()
    for change in changes_of(statement):
        schema = "" if change.table.schema in ("", "public") else f"{change.table.schema}."
        for column in change.set_columns or {""}:
            found.add(f"{change.verb} {schema}{change.table.name} {column}".strip())
    return found or set(outline.calls(outline.outline(statement)))
