from collections.abc import Mapping
from typing import Any

import psycopg
from django.contrib.auth.models import User

from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Group, Result, cleaned, register
from splitter.engine.inputs import Inputs
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.sources.input_values import require_declared
from splitter.sources.session import Session, open_session
from splitter.sources.source_component import require_source
from splitter.sources.sql import text
from splitter.sources.sql.changes import Change, changes_of
from splitter.sources.sql.key_type import KeyType
from splitter.sources.sql.obstacles import require_askable
from splitter.sources.sql.question import Question
from splitter.sources.sql.text import Sql
from splitter.sources.statements import trial
from splitter.statement import succession
from splitter.statement.forms import StatementParameters
from splitter.statement.frozen import StatementSettings
from splitter.statement.rechecking import Rechecking, guard
from splitter.statement.rehearsal.component import Rehearsal
from splitter.statement.table.job import TableJob
from splitter.statement.table.undo import UndoTable

register(TableJob)


@register
class Statement(Rechecking[StatementSettings]):
    name = "statement"
    label = "SQL statement"
    group = Group.ON_A_SOURCE
    summary = "Run a statement of your own on the keys that a SELECT finds."
    form = StatementParameters
    settings_type = StatementSettings
    chunk_size = 25_000
    sizes_itself = True
    permission = "statement.write_sql"
    panel = "statement/panel.html"
    work_panel = "statement/work.html"
    form_panel = "statement/form_panel.html"

    def with_inputs(self, request: Request, inputs: Inputs) -> Request:
        given = cleaned(self.form, request.parameters)
        require_declared([given["select"], given["statement"]], inputs, has_ids=True)
        return request

    def freeze(self, request: Request) -> StatementSettings:
        settings = super().freeze(request)
        require_source(settings.source)
        changes = self.changes(settings)
        if settings.recheck:
            require_askable(Question(text.selection(settings.select), changes))
        return settings

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        if not again:
            succession.require_same_rows(run)

    def query(self, session: Session) -> tuple[str, Mapping[str, Any]]:
        return StatementSettings.of(session.run).select, session.inputs

    def rechecks(self, settings: StatementSettings) -> bool:
        return settings.recheck

    def changes(self, settings: StatementSettings) -> list[Change]:
        return changes_of(text.statement(settings.statement))

    def statement_to_plan(self, settings: StatementSettings) -> Sql | None:
        statement = text.statement(settings.statement)
        return None if statement.verb == "CALL" else statement

    def try_out(self, context: Context[StatementSettings], key_type: KeyType) -> None:
        session, statement = Session.of(context), text.statement(context.settings.statement)
        with session.work_transaction():
            session.watch_client()
            trial.require_no_change(session.connection, statement, session.inputs, key_type)
            raise psycopg.Rollback

    def apply(self, context: Context[StatementSettings], keys: Keys, key_type: KeyType) -> Result:
        session, statement = context.state(open_session), context.state(_checked_statement)
        query, values = statement.bind({**session.inputs, "ids": keys.literal}, key_type)
        rows = psycopg.RawCursor(session.connection).execute(query, values).rowcount
        if not context.settings.allow_more_rows:
            guard(rows, keys)
        return Result({"rows_affected": rows} if rows >= 0 else {})

    def finish(self, run: Run) -> None:
        counters = run.counters()
        keys, unmatched = takeover.count_done([run]), counters.get("no_longer_matched", 0)
        # The count of a SELECT or a CALL says nothing about what it has changed.
        is_counted = any(change.is_main for change in self.changes(StatementSettings.of(run)))
        rows = counters.get("rows_affected", 0) if is_counted else keys - unmatched
        if rows < keys / 2:
            cause = "Do the keys fit the statement, and is its own condition right?"
            if unmatched:
                cause = f"Of those keys, {unmatched:,} no longer matched the selection."
            run.note(
                "The statement affected far fewer rows than keys were done: "
                f"{rows:,} for {keys:,}. {cause}"
            )


register(UndoTable)
register(Rehearsal)


def _checked_statement(context: Context[StatementSettings]) -> Sql:
    """Looks for a stray OR once more, because a run of version 0.1.0 began without a trial."""
    statement = text.statement(context.settings.statement)
    trial.refuse_stray_or(statement)
    return statement
