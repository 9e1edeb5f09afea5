"""The base of the components whose user writes the selection, which each chunk asks again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.sources.frozen import SourceSettings, SourceStep
from splitter.sources.schema import catalog
from splitter.sources.schema.effects import Effect
from splitter.sources.selections import recheck
from splitter.sources.selections.key_rows import oid_of
from splitter.sources.selections.selected import Selected
from splitter.sources.session import Session
from splitter.sources.source_component import Examined, SourceComponent
from splitter.sources.sql import text
from splitter.sources.sql.changes import Change
from splitter.sources.sql.key_type import KeyType
from splitter.sources.work import Work

S = TypeVar("S", bound=SourceSettings)


class Rechecking(SourceComponent[S]):
    """A subclass gives `query`, `rechecks` and `apply`. It may give the next three."""

    without_receipts = "If the statement can do no harm twice, safe_to_repeat needs none. "

    def query(self, session: Session) -> tuple[str, Mapping[str, Any]]:
        """Gives the SELECT of keys, and the values of its `:names`."""
        raise NotImplementedError

    def rechecks(self, settings: S) -> bool:
        """Says whether each chunk asks the selection again."""
        raise NotImplementedError

    def apply(self, context: Context[S], keys: Keys, key_type: KeyType) -> Result:
        """Does the work on at least one key, in a savepoint of the attempt's session."""
        raise NotImplementedError

    def changes(self, settings: S) -> list[Change]:
        """Says what the work changes, where that is known beforehand."""
        return []

    def try_out(self, context: Context[S], key_type: KeyType) -> None:
        """Refuses work that is found to be wrong, before the keys are selected."""

    def statement_to_plan(self, settings: S) -> text.Sql | None:
        return None

    def examine(self, context: Context[S]) -> Examined:
        session = Session.of(context)
        query, values = self.query(session)
        selected = Selected(session, query, values)
        step = SourceStep(source_type=selected.key_type.types, select=query)
        self.work_for(context, step)  # It refuses a selection that cannot be asked again.
        self.try_out(context, selected.key_type)
        return Examined(selected, step, _effects(session, self.changes(context.settings)))

    def work_for(self, context: Context[S], step: SourceStep) -> Work:
        return RecheckedWork(self, context, step)

    def selected_again(self, session: Session, seconds: float) -> Selected:
        return Selected(session, *self.query(session), seconds)


class RecheckedWork(Work):
    def __init__(self, component: Rechecking[Any], context: Context[Any], step: SourceStep) -> None:
        super().__init__(context, step)
        self.component, self.recheck, settings = component, None, context.settings
        if component.rechecks(settings):
            query, values = component.query(self.session)
            selection, changes = text.selection(step.select or query), component.changes(settings)
            self.recheck = recheck.prepare(self.session, selection, values, changes, self.key_type)
        self.needs_snapshot = bool(self.recheck and self.recheck.needs_snapshot)

    def apply(self, keys: Keys) -> Result:
        # In one savepoint: a row locked in one and changed in another costs a multixact.
        unmatched = self.recheck.unmatched(self.connection, keys) if self.recheck else []
        matching = keys.without(unmatched)
        result = (
            self.component.apply(self.context, matching, self.key_type) if matching else Result()
        )
        return replace(result, unmatched=unmatched)

    def query(self, keys: Keys) -> tuple[str, list[Any]] | None:
        statement = self.component.statement_to_plan(self.context.settings)
        return (
            statement.bind({**self.session.inputs, "ids": keys.literal}, self.key_type)
            if statement
            else None
        )


def guard(rows: int, keys: Keys) -> None:
    if rows > len(keys):
        raise Refusal(
            f"A chunk was rolled back: its statement changed {rows:,} rows for "
            f"{counted(len(keys), 'key')}. Look for a stray OR. If a key stands for several rows, "
            "set allow_more_rows."
        )


def _effects(session: Session, changes: list[Change]) -> list[Effect]:
    effects = []
    with session.transaction():
        for change in changes:
            if oid := oid_of(session.connection, change.table):
                table = catalog.describe(session.connection, oid)
                key = next(iter(change.keys), ())
                effects.append(Effect(table, change.verb, frozenset(change.set_columns), key))
    return effects
