"""What a sync or a look at the source leaves behind: in the link's standing, and for people."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from console.kit import outbox
from console.kit.models import Notification
from console.kit.sql import storable
from splitter.engine.models import Run
from splitter.engine.states import RunState
from splitter.engine.timing import HEARTBEAT
from splitter.links.frozen import SyncSettings
from splitter.links.models import Cell, Change, Link, Row, Standing
from splitter.links.rules.cells import LISTED
from splitter.links.tables.own_table import Contents

COUNTERS = ("created", "updated", "removed", "written_back")
# After a sync that was stopped, so that neither its error nor the run that a user has just
# cancelled comes again at once.
REST_AFTER_A_STOP = timedelta(seconds=HEARTBEAT * 150)


def conflicts(link_id: int) -> QuerySet[Cell]:
    return Cell.objects.filter(link=link_id, state__in=LISTED).order_by("key", "field")


def bad_rows(link_id: int) -> QuerySet[Row]:
    return Row.objects.filter(link=link_id).exclude(problem="").order_by("key")


def contents(link_id: int) -> list[Contents]:
    """Gives what a table of ours may hold, by what we have written to it."""
    stored = Standing.objects.filter(pk=link_id).values_list("contents", flat=True).first()
    return [Contents(**each) for each in stored or []]


def record(run: Run) -> None:
    """Is called in the transaction that ends the run."""
    settings = SyncSettings.of(run)
    counters = {**dict.fromkeys(COUNTERS, 0), "conflicts": conflicts(settings.link_id).count()}
    run.tasks.filter(step=None).update(counters=counters)
    standing = Standing.objects.filter(pk=settings.link_id)
    if run.asks:
        return
    if run.error or run.state == RunState.CANCELLED:
        if standing.update(resting_until=Now() + REST_AFTER_A_STOP):
            # The run has taken the notes of what is to be written back, and may not have done it.
            Change.objects.create(link_id=settings.link_id, is_deletion=False)
    elif not settings.only_write_back:
        standing.update(in_step_at=run.created_at, problem="")


@transaction.atomic
def note_problem(link: Link, problem: str, took: timedelta) -> None:
    """Tells of the first of a series of failures. One that took long is not risked again soon."""
    standing = Standing.objects.filter(pk=link.pk)
    is_new = standing.select_for_update().filter(problem="").exists()
    standing.update(problem=storable(problem), away_until=Now() + 3 * took)
    if is_new:
        outbox.notify(
            Notification(
                level=Notification.Level.FAILURE,
                subject=f"The link {link} cannot keep in step",
                body=problem,
                path=link.get_absolute_url(),
            )
        )


@transaction.atomic
def clear_problem(link: Link) -> None:
    if Standing.objects.filter(pk=link.pk).exclude(problem="").update(problem="", away_until=Now()):
        subject = f"The link {link} reaches its table again"
        level = Notification.Level.INFO
        outbox.notify(Notification(level=level, subject=subject, path=link.get_absolute_url()))
