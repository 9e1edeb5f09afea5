"""The run that undoes a table job's run."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.utils import timezone

from console.kit.refusal import Refusal
from console.kit.wording import counted
from splitter.engine.chunks import takeover
from splitter.engine.component import Context, Selection, UndoParameters, cleaned
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.runs import overlap
from splitter.engine.states import RunState
from splitter.sources.frozen import SourceStep
from splitter.sources.receipts import own_tables
from splitter.sources.session import Session
from splitter.sources.source_component import LABEL
from splitter.sources.tables import kept
from splitter.sources.tables.component import OnTable
from splitter.sources.tables.frozen import OnTableSettings, TableSettings, TableStep
from splitter.sources.tables.restoring import Restoring, key_in
from splitter.sources.work import Work


class UndoSettings(OnTableSettings):
    run: int
    run_uuid: UUID

    def title(self, label: str) -> str:
        return f"Undo of run {self.run}"

    @property
    def undone_run(self) -> int:
        return self.run

    @property
    def identity(self) -> object:
        return self.run_uuid

    @property
    def is_harmless_to_repeat(self) -> bool:
        """The source knows which keys have been restored."""
        return True


class UndoTable(OnTable[UndoSettings]):
    name = "undo_table"
    label = "Undo of a table job"
    form = UndoParameters
    settings_type = UndoSettings
    # No chunk is larger than the batch that it restores, and cutting one could part a family.
    chunk_size = 100_000
    moved_counter = "restored"
    listed = False
    can_be_rehearsed = False
    permission = "statement.write_sql"
    panel = "statement/undo_panel.html"

    def authorize(self, request: Request, user: User, saved: bool) -> None:
        """Whoever could have started the run may undo it."""
        number = cleaned(self.form, request.parameters)["run"]
        of_a_job = Run.objects.filter(pk=number).exclude(job=None).exists()
        super().authorize(request, user, saved or of_a_job)

    def freeze(self, request: Request) -> UndoSettings:
        number = cleaned(self.form, request.parameters)["run"]
        run = Run.objects.filter(pk=number, component_name="table").first()
        if run is None:
            raise Refusal(f"Run {number} is no run of a table job.", "run")
        own = TableSettings.of(run).model_dump(include=set(OnTableSettings.model_fields))
        return UndoSettings(**own, run=run.pk, run_uuid=run.uuid)

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        # Under its lock, it is neither retried nor taken over, and its values are not removed.
        undone = Run.objects.lock(UndoSettings.of(run).run)
        if problem := obstacle(undone):
            raise Refusal(problem, "run")
        if active := overlap.related(undone.subjects).filter(ended_at=None).last():
            raise overlap.busy_with(active)

    def selection_for(self, context: Context[UndoSettings]) -> Selection:
        undone = Run.objects.get(pk=context.settings.run)
        step = TableStep.model_validate(undone.steps.get().context)
        if undone.takes_over_id:
            context.run.note(
                f"Run {undone.pk} took over run {undone.takes_over_id}, whose changes stay until "
                "that run is undone too."
            )
        keys = _unrestored(context, undone)
        return Selection(
            LABEL, keys, step, "text", split="in order" if step.is_tangled else "by rows"
        )

    def work_for(self, context: Context[UndoSettings], step: SourceStep) -> Work:
        assert isinstance(step, TableStep)
        return Restoring(context, step, context.settings.run_uuid)

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return {key: key_in(key) for key in keys}

    def repeats(self, run: Run) -> int:
        return 0

    def undo(self, run: Run) -> Request:
        raise Refusal(f"{run} is itself an undo. To make the change again, run its job again.")


def request_for(run: Run) -> Request:
    """Makes the request that undoes a run, on the same servers and at the same pace."""
    return Request(
        UndoTable.name, run.request.configuration, {"run": run.pk}, rate_limit=run.rate_limit
    )


def possible_until(run: Run) -> datetime | None:
    days = TableSettings.of(run).undo_days
    return run.ended_at + timedelta(days=days) if days and run.ended_at else None


def obstacle(run: Run) -> str:
    """Says why a table job's run cannot be undone now."""
    if not TableSettings.of(run).undo_days:
        return f"{run} kept no old values, because its undo_days was 0."
    until = possible_until(run)
    if not until and run.state != RunState.PAUSED:
        return f"{run} is {run.get_state_display().lower()}. Let it end, or pause it, first."
    if until and (run.purged or until < timezone.now()):
        return f"{run} could be undone until {timezone.localtime(until):%Y-%m-%d %H:%M %Z}."
    return "" if run.counters().get("rows_affected") else f"{run} changed no row."


def count_changed(run: Run) -> int:
    """Counts the keys whose rows the run has changed."""
    counters = run.counters()
    left_alone = counters.get("no_longer_matched", 0) + counters.get("passed_over", 0)
    return takeover.count_done([run]) - left_alone


def count_restored(run: Run) -> int:
    return sum(each.counters().get("restored", 0) for each in run.undos.defer("frozen"))


def _unrestored(context: Context[UndoSettings], undone: Run) -> Iterator[Keys]:
    session, found = Session.of(context), 0
    with session.transaction(context.settings.select_timeout, "READ ONLY"):
        if own_tables.lacks(session.connection, own_tables.KEPT):
            batches = []
        else:
            batches = kept.batches(session.connection, undone.uuid)
        if not batches:
            raise Refusal(f"The old values of run {undone.pk} are not on {session.source}.")
        restored = kept.count_restored(session.connection, undone.uuid)
        for batch in batches:
            keys = kept.unrestored(session.connection, undone.uuid, batch)
            found += keys.size
            yield keys
    if restored:
        context.run.note(f"An earlier undo has restored {restored:,} of the rows.")
    if (missing := count_changed(undone) - found - restored) > 0:
        context.run.note(
            f"The old values of {counted(missing, 'row')} are no longer on the source."
        )
