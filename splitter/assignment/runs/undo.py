"""Undo: gives records the assignees that they had before a run."""

from collections import Counter
from typing import Any

from django import forms

from console.kit.refusal import Refusal, some
from splitter.assignment import store
from splitter.assignment.models import Change, Person, Tally
from splitter.assignment.rules.decision import Seats
from splitter.engine.component import Component, Result, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import ENDED
from splitter.records.models import Record


class RevertParameters(forms.Form):
    run = forms.IntegerField(min_value=1, max_value=2**63 - 1)


class Revert(Component):
    name = "revert_assignment"
    form = RevertParameters
    unit = "records"
    listed = False
    panel = "assignment/panel.html"

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        run = Run.objects.filter(pk=frozen["run"]).first()
        if problem := revert_obstacle(run) if run else f"There is no run {frozen['run']}.":
            raise Refusal(problem, "run")
        return frozen

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"Undo of run {frozen['run']}"

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        return True

    def next_step(self, run: Run) -> Selection | None:
        if run.steps.exists():
            return None
        return Selection(
            "Changed records", Change.objects.filter(run=run.frozen["run"]).values("record")
        )

    def process(self, step: Step, keys: Keys) -> Result:
        records = store.read_records(keys.literal, [], lock=True)
        current = store.read_seats(keys.literal)
        made = store.read_changes(step.run.frozen["run"], keys.literal)
        people = set(Person.objects.values_list("pk", flat=True))
        changes, skipped = {}, {}
        counters = Counter(restored=0, changed_since=0)
        for record, key, locked in records:
            now = current.get(record, ())
            before, after = made.get(record, (now, now))
            if now == before:
                counters["already_as_before"] += 1
            elif why := _why_not_restored(now != after, locked, before, people):
                skipped[key] = why
                counters["changed_since"] += 1
            else:
                changes[record] = (now, before)
                counters["restored"] += 1
        store.write_seats({record: before for record, (_, before) in changes.items()}, changes)
        store.write_changes(step.run_id, changes, {})
        return Result(counters, skipped=skipped)

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict(Record.objects.filter(pk__in=keys).values_list("pk", "key"))

    def finish(self, run: Run) -> None:
        if count := run.failures.count():
            first = list(run.failures.values_list("label", flat=True)[:10])
            listed = ", ".join([*first, "…"] if count > len(first) else first)
            run.note(f"Not restored ({count:,}): {listed}.")
        loads = store.read_loads()
        gainers = Tally.objects.filter(run=run, gained__gt=0).values("person")
        capped = Person.objects.filter(pk__in=gainers, max_load__isnull=False)
        if over := [each.key for each in capped if loads[each.pk] > (each.max_load or 0)]:
            run.note(f"With their records back, these are over their maximum load: {some(over)}.")

    def purge(self, run: Run) -> None:
        Change.objects.filter(run=run).delete()


def revert_obstacle(run: Run) -> str:
    if run.component_name not in ("assignment", Revert.name):
        return f"{run} is not an assignment run."
    if run.frozen.get("reporting"):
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
    """On the servers that did the work."""
    return Request(Revert.name, run.request.configuration, {"run": run.pk})
