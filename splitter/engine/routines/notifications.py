"""Tells people how a run, a chain or a schedule has fared."""

from typing import Any

from django.dispatch import receiver

from console.kit import outbox
from console.kit.models import Notification
from splitter.engine import component
from splitter.engine.models import Run
from splitter.engine.models.routine import Routine
from splitter.engine.preferences import NOTIFY
from splitter.engine.runs.lifecycle import run_ended
from splitter.engine.runs.stops import needs_a_person
from splitter.engine.states import RETRIABLE


def announce(routine: Routine | None, notification: Notification, badly: bool) -> None:
    """Tells of an end, if its job or chain asks for that. Without one, the preference decides."""
    when = routine.notify if routine else NOTIFY.get()
    if when == "always" or (when == "badly" and badly):
        notification.level = Notification.Level.FAILURE if badly else Notification.Level.INFO
        outbox.notify(notification, channels=routine.channels if routine else ())


@receiver(needs_a_person)
def ask_for_a_person(run: Run, reason: str, **_: Any) -> None:
    """Notifies whatever the job says about its ends, because nothing goes on until someone acts."""
    notification = Notification(
        subject=f"{run} ({run.title}) needs a decision", body=reason, path=run.get_absolute_url()
    )
    outbox.notify(notification, channels=run.job.channels if run.job else ())


@receiver(run_ended)
def announce_run(run: Run, done: int, failed: int, **_: Any) -> None:
    if component.of(run).is_rehearsal:
        return
    notification = Notification(
        subject=f"{run} ({run.title}): {run.state}",
        body=f"{done:,} of {run.total:,} done, {failed:,} failed. {run.error}".strip(),
        path=run.get_absolute_url(),
    )
    announce(run.job, notification, badly=run.state in RETRIABLE)
