"""Undo: gives records the assignees that they had before a run."""

from collections import defaultdict
from typing import Any

from console.kit.refusal import Refusal, some
from splitter.assignment import inactive, store
from splitter.assignment.frozen import AssignmentSettings, RevertSettings
from splitter.assignment.models import Change, Person, Tally
from splitter.assignment.rules.decision import Seats
from splitter.assignment.runs import outcomes
from splitter.engine.component import Component, Context, Result, Selection, UndoParameters
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import ENDED
from splitter.records.models import Record


class Revert(Component[RevertSettings]):
    name = "revert_assignment"
    form = UndoParameters
    settings_type = RevertSettings
    unit = "records"
    listed = False
    panel = "assignment/panel.html"

    def freeze(self, request: Request) -> RevertSettings:
        settings = super().freeze(request)
        run = Run.objects.filter(pk=settings.run).first()
        if problem := revert_obstacle(run) if run else f"There is no run {settings.run}.":
            raise Refusal(problem, "run")
        return settings

    def next_step(self, context: Context[RevertSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        return Selection(
            "Changed records", Change.objects.filter(run=context.settings.run).values("record")
        )

    def process(self, context: Context[RevertSettings], keys: Keys) -> Result:
        records = store.read_records(keys.values, [], lock=True)
        current = store.read_seats(keys.values)
        made = store.read_changes(context.settings.run, keys.values)
        people = set(Person.objects.values_list("pk", flat=True))
        changes, skipped = {}, {}
        found: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for record, key, locked in records:
            now = current.get(record, ())
            before, after = made.get(record, (now, now))
            if now == before:
                found[("already_as_before",)].append(record)
            elif why := _why_not_restored(now != after, locked, before, people):
                skipped[key] = why
                found[("changed_since",)].append(record)
            else:
                changes[record] = (now, before)
                found[("restored",)].append(record)
        store.write_seats({record: before for record, (_, before) in changes.items()}, changes)
        store.write_changes(context.run.pk, changes, {})
        outcomes.keep(context.run, found)
        return Result({"restored": 0, "changed_since": 0, **outcomes.count(found)}, skipped=skipped)

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Record.objects.filter(pk__in=keys).values_list("pk", "key"))

    def finish(self, run: Run) -> None:
        if count := run.failures.count():
            first = list(run.failures.values_list("label", flat=True)[:10])
            listed = ", ".join([*first, "…"] if count > len(first) else first)
            run.note(f"Not restored ({count:,}): {listed}.")
        inactive.note_gains(run)
        loads = store.read_loads()
        gainers = Tally.objects.filter(run=run, gained__gt=0).values("person")
        capped = Person.objects.filter(pk__in=gainers, max_load__isnull=False)
        if over := [each.key for each in capped if loads[each.pk] > (each.max_load or 0)]:
            run.note(f"With their records back, these are over their maximum load: {some(over)}.")

    def undo(self, run: Run) -> Request:
        return request_for(run)

    def purge(self, run: Run) -> None:
        outcomes.purge(run)


def is_reporting(run: Run) -> bool:
    return run.component_name == "assignment" and AssignmentSettings.of(run).reporting


def revert_obstacle(run: Run) -> str:
    if run.component_name not in ("assignment", Revert.name):
        return f"{run} is not an assignment run."
    if is_reporting(run):
        return f"{run} was in reporting mode, and changed nothing."
    if run.state not in ENDED:
        return f"{run} is {run.state}. Let it end, or cancel it, first."
    return f"{run} is past its retention period, and can no longer be undone." if run.purged else ""


def _why_not_restored(changed: bool, locked: bool, before: Seats, people: set[int]) -> str:
    if changed:
        return "Its assignees have changed since."
    if locked:
        return "It has been locked since."
    gone = not people.issuperset(seat.person for seat in before)
    return "A former assignee has been deleted." if gone else ""


def request_for(run: Run) -> Request:
    """Makes the request that undoes a run, on the servers that did the work."""
    return Request(Revert.name, run.request.configuration, {"run": run.pk})
