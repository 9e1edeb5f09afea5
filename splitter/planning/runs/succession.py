"""What a run that takes over must have in common with the one before."""

import json
from hashlib import sha256
from typing import Any

from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.chunks import takeover
from splitter.engine.models import Run
from splitter.planning.models.locks import operations
from splitter.planning.runs import freezing, master_lock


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
    steps = [
        ([cube.id for cube in each.level.cubes], each.filter, each.function.obstacles(each.level))
        for each in operations(run.frozen)
    ]
    return [freezing.labels(run.frozen), steps]


def inherited(run: Run, label: str) -> dict[str, Any] | None:
    """A run that takes over is left package numbers, which must stand for the same values."""
    for earlier in run.lineage()[1:]:
        if step := earlier.steps.filter(label=label[:200]).first():
            return step.context
    return None


def subject(label: str, context: dict[str, Any]) -> str:
    """Two steps' package numbers mean the same only if their packages have the same values."""
    packages = json.dumps(context, sort_keys=True)
    return f"{label[:200]} {sha256(packages.encode()).hexdigest()[:32]}"
