"""Purges what old runs no longer need."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from console.kit import sql
from splitter.engine import component
from splitter.engine.component import offered_here
from splitter.engine.models import Attempt, Event, Run
from splitter.engine.preferences import RETENTION_DAYS
from splitter.engine.states import RunState

# A longer list of inputs is purged with the keys.
MOST_VALUES_KEPT = 1000


def expired() -> QuerySet[Run]:
    """Finds old runs that this server can purge, and whose keys nothing will ask for again."""
    given_up_or_done = Q(state__in=[RunState.SUCCEEDED, RunState.CANCELLED]) | Q(dismissed=True)
    final = given_up_or_done & Q(successor=None)
    superseded = Q(successor__state=RunState.SUCCEEDED) | Q(successor__purged=True)
    return Run.objects.filter(
        final | superseded,
        purged=False,
        ended_at__lt=Now() - timedelta(days=RETENTION_DAYS.get()),
        needs__contained_by=offered_here(),
    )


@transaction.atomic
def purge(run_id: int) -> None:
    """Removes an old run's keys and log. It keeps its settings, tasks, totals and notes."""
    run = Run.objects.select_for_update(no_key=True, skip_locked=True).filter(pk=run_id).first()
    if run is None or not expired().filter(pk=run_id).exists():
        return
    undo_ends = Now() - timedelta(days=component.settings_of(run).days_to_undo)
    if Run.objects.filter(pk=run_id, ended_at__gt=undo_ends).exists():
        return
    component.of(run).purge(run)
    run.failures.all().delete()
    # The ORM would load every chunk, keys and all, to look for failures that refer to it.
    steps = list(run.steps.values_list("pk", flat=True))
    sql.execute("DELETE FROM engine_chunk WHERE step_id = ANY(%s)", [steps])
    run.stored_inputs.filter(**{f"texts__{MOST_VALUES_KEPT}__isnull": False}).update(texts=None)
    Attempt.objects.filter(task__run=run).delete()
    run.events.exclude(level=Event.Level.NOTE).delete()
    Run.objects.filter(pk=run_id).update(purged=True)


def purge_notifications() -> None:
    sql.execute(
        """DELETE FROM kit_notification notification
           WHERE created_at < now() - make_interval(days => %s)
             AND NOT EXISTS (SELECT FROM kit_delivery WHERE notification_id = notification.id)""",
        [RETENTION_DAYS.get()],
    )
