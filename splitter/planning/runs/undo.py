"""Undo: gives facts the key figures that they had before a run, in one transaction."""

from collections import Counter

from django.contrib.auth.models import User

from console.kit.refusal import Refusal, quote
from splitter.engine.component import Component, Context, Result, Selection, UndoParameters, cleaned
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.runs.summary import find_run
from splitter.planning import changes, storage
from splitter.planning.facts.restoring import restore
from splitter.planning.frozen import SequenceSettings, UndoSettings
from splitter.planning.models import Cube
from splitter.planning.rules.shapes import Shape
from splitter.planning.runs import master_lock


class Undo(Component[UndoSettings]):
    """Like an import, it takes no master lock, and keeps others off its cubes while it saves."""

    name = "undo_planning"
    form = UndoParameters
    settings_type = UndoSettings
    unit = "packages"
    listed = False
    has_failure_limit = False
    panel = "planning/changes.html"

    def freeze(self, request: Request) -> UndoSettings:
        run = find_run(cleaned(self.form, request.parameters)["run"])
        cubes = restorable_cubes(run)
        if not run.ended_at:
            raise Refusal(f"{run} is {run.state}. Let it end, or cancel it, first.", "run")
        settings = recorded_settings(run)
        claimed_by = settings.claimed_by if isinstance(settings, UndoSettings) else run.pk
        return UndoSettings(run=run.pk, cubes=cubes, claimed_by=claimed_by)

    def begin(self, run: Run, user: User | None, *, again: bool, confirmed: bool) -> None:
        settings = UndoSettings.of(run)
        _guard(settings)
        if earlier := find_run(settings.run).takes_over:
            run.note(
                f"Run {settings.run} took over run {earlier.pk}, which takes an undo of its own."
            )

    def next_step(self, context: Context[UndoSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        return Selection("Changed facts", [Keys.of([1])], split="in order")

    def process(self, context: Context[UndoSettings], keys: Keys) -> Result:
        _guard(context.settings)
        undone = find_run(context.settings.run)
        former = {cube.id: cube for cube in recorded_settings(undone).cubes}
        counters = Counter(restored=0, changed_since=0)
        for cube in context.settings.cubes:
            context.report(f"Restoring {cube.name}")
            counters.update(restore(cube, former[cube.id], undone.pk, context.run))
        return Result(counters)

    def undo(self, run: Run) -> Request:
        return request_for(run)

    def purge(self, run: Run) -> None:
        changes.purge(run.pk)


def request_for(run: Run) -> Request:
    """Refuses a run that could not be undone even once it has ended."""
    restorable_cubes(run)
    return Request(Undo.name, run.request.configuration, {"run": run.pk})


def recorded_settings(run: Run) -> SequenceSettings | UndoSettings:
    """Gives the settings of a run whose changes are on record, or says why they are not."""
    if run.component_name not in ("planning", Undo.name):
        raise Refusal(f"{run} is not a run of a planning sequence.", "run")
    settings = (UndoSettings if run.component_name == Undo.name else SequenceSettings).of(run)
    if not settings.records_changes:
        raise Refusal(f"{run} was started by a release that kept no old values.", "run")
    if run.purged:
        raise Refusal(f"{run} is past its retention period: its old values were purged.", "run")
    return settings


def restorable_cubes(run: Run) -> list[Shape]:
    """Gives the cubes that a run has changed, as they are now. They may have grown since."""
    stored = Cube.objects.in_bulk()
    cubes = []
    for former in recorded_settings(run).cubes:
        if not changes.exist(run.pk, former):
            continue
        if former.id not in stored:
            raise Refusal(f"The cube {former.name} has been deleted.")
        cube = stored[former.id].shape
        if not cube.real_time:
            raise Refusal(f"The cube {cube.name} is read-only now.")
        if lost := cube.losses_since(former):
            raise Refusal(f"The cube {cube.name} has since lost {quote(lost[0])}, or its decimals.")
        cubes.append(cube)
    return cubes


def _guard(settings: UndoSettings) -> None:
    """Keeps the cubes as they are until the transaction ends, and refuses if the data is locked."""
    cubes = {cube.id: cube for cube in settings.cubes}
    storage.guard(cubes)
    if {each.pk: each.shape for each in Cube.objects.filter(pk__in=cubes)} != cubes:
        raise Refusal("A cube was redefined after this undo had been requested. Undo the run anew.")
    for claim in SequenceSettings.of(Run.objects.get(pk=settings.claimed_by)).claims:
        if claim.writes and claim.cube.id in cubes:
            master_lock.require_free(cubes[claim.cube.id], claim.region)
