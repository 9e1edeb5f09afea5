"""The base of components that change a table, and perhaps its archive on a second source."""

from typing import TypeVar

import psycopg

from console.kit.refusal import Refusal
from splitter.engine.component import Context, Selection
from splitter.engine.models import Run
from splitter.sources.frozen import SourceStep
from splitter.sources.holds import strain
from splitter.sources.receipts import own_tables
from splitter.sources.session import Session
from splitter.sources.source_component import SourceComponent
from splitter.sources.tables import family, journal
from splitter.sources.tables.archive import (
    copies_of,
    create_missing,
    require_removable,
    require_same_types,
)
from splitter.sources.tables.frozen import OnTableSettings, TableSettings, TableStep
from splitter.sources.tables.table_work import archive_session

S = TypeVar("S", bound=OnTableSettings)


class OnTable(SourceComponent[S]):
    step_type = TableStep
    moved_counter = ""
    """Its counter of the rows that have entered or left the archive."""

    def next_step(self, context: Context[S]) -> Selection | None:
        is_ending = context.run.steps.exists()
        selection = super().next_step(context)
        if context.settings.to_source:
            source, archive = Session.of(context), archive_session(context).connected()
            if is_ending and (loss := journal.loss(source, archive, self.moved_counter)):
                raise Refusal(loss)
            for earlier in [] if is_ending else context.run.lineage()[1:]:
                self._settle_journal(source, earlier)
        return selection

    def hold_if_strained(self, context: Context[S]) -> None:
        super().hold_if_strained(context)
        if context.settings.to_source:
            strain.check(archive_session(context).connected())

    def prepare_tables(self, context: Context[S], step: SourceStep) -> None:
        # The archive's first and by itself, because the two sources may be one database.
        if context.settings.to_source:
            archive = archive_session(context).connected()
            with archive.transaction(context.settings.statement_timeout):
                own_tables.prepare(archive.connection, archive.source, [own_tables.JOURNAL])
                self.prepare_archive(context, step)
                if context.is_rehearsal:
                    raise psycopg.Rollback
        super().prepare_tables(context, step)
        if not context.settings.to_source:
            self.prepare_archive(context, step)

    def prepare_archive(self, context: Context[S], step: SourceStep) -> None:
        """Is called in a transaction of each session, while no other run creates tables."""

    def settle_elsewhere(self, session: Session) -> None:
        self._settle_journal(session, session.run)

    def purge(self, run: Run) -> None:
        if to_source := OnTableSettings.of(run).to_source:
            with Session(run, source=to_source) as archive:
                journal.remove(archive)
        super().purge(run)

    def _settle_journal(self, source: Session, run: Run) -> None:
        if to_source := OnTableSettings.of(run).to_source:
            with Session(run, source=to_source) as archive:
                journal.settle(source, archive)
                # A run that is cancelled or taken over never comes to the check at its end.
                loss = "" if run.is_working else journal.loss(source, archive, self.moved_counter)
                if loss and loss != run.error:
                    source.run.note(loss)


def create_archive(context: Context[TableSettings]) -> None:
    """Creates the tables that an archive lacks, and checks that they fit."""
    settings, session = context.settings, archive_session(context)
    live = Session.of(context).connection
    tables = family.read(live, settings.table, settings.children).tables
    create_missing(session, tables, settings.to_schema)
    for table in tables:
        copies = copies_of(session.connection, table, settings.to_schema, [*table.columns])
        if settings.to_source:
            require_same_types(live, table, session.connection, copies.table)
        if settings.to_source or settings.undo_days:
            require_removable(session.connection, copies.table)
