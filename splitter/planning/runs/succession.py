"""What a run that takes over must have in common with the one before."""

from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.chunks import takeover
from splitter.engine.models import Run
from splitter.planning.frozen import Packages, SequenceSettings
from splitter.planning.runs import master_lock


def check(run: Run, earlier: Run, accepted: bool) -> None:
    if _outline(run) != _outline(earlier):
        raise takeover.Impossible(
            f"To take over run {earlier.pk}, the steps, their cubes and filters, and the "
            "characteristics that they may be packaged by must be the same."
        )
    try:
        master_lock.require_unchanged(run, earlier, accepted)
    except Unconfirmed as question:
        advice = "To take it over all the same, turn on the parameter accept_changed_data."
        raise Refusal(f"{question} {advice}", "accept_changed_data") from question


def _outline(run: Run) -> list[object]:
    settings = SequenceSettings.of(run)
    steps = [
        ([cube.id for cube in each.level.cubes], each.filter, each.function.obstacles(each.level))
        for each in settings.operations
    ]
    return [settings.labels, steps]


def inherited(run: Run, label: str) -> Packages | None:
    """Finds how an earlier run cut the step. Its package numbers must keep their meaning."""
    for earlier in run.lineage()[1:]:
        if step := earlier.steps.filter(label=label[:200]).first():
            return Packages.model_validate(step.context)
    return None
