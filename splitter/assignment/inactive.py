"""Points out records that reach an inactive person in spite of the rules."""

from typing import Any

from console.kit.refusal import some
from splitter.assignment.models import Person, Tally
from splitter.engine.models import Run


def notes_on(receivers: Any) -> list[str]:
    """Takes a query of the keys of the people who got records."""
    inactive = Person.objects.filter(pk__in=receivers, active=False)
    if not (names := list(inactive.values_list("key", flat=True))):
        return []
    return [f"Inactive people got records: {some(names)}. The next assignment run moves them."]


def note_gains(run: Run) -> None:
    """For an undo, and for a run that was requested while they were still active."""
    for note in notes_on(Tally.objects.filter(run=run, gained__gt=0).values("person")):
        run.note(note)
