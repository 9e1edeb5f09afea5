from datetime import timedelta

from django.db.models import Count
from django.db.models.functions import Now

from splitter.engine.agent_registry import agent, any_of, for_each
from splitter.engine.models import Run
from splitter.engine.preferences import RETENTION_DAYS
from splitter.engine.runs import control
from splitter.engine.states import RETRIABLE
from splitter.engine.timing import HEARTBEAT, TICK
from splitter.links.models import Change, Link
from splitter.links.sync import watching
from splitter.links.sync.component import SyncLink

MOST_NOTES = 100


@agent(every=TICK, cue=lambda _: any_of(watching.due()))
def keep_links_in_step(server: str) -> None:
    for_each(Link.objects.filter(standing__in=watching.due()), watching.look_at)


@agent(
    every=HEARTBEAT,
    exclusive=True,
    cue=lambda _: any_of(
        Change.objects.values("link").annotate(notes=Count("*")).filter(notes__gt=MOST_NOTES)
    ),
)
def thin_out_changes(server: str) -> None:
    watching.thin_out_changes()


@agent(every=3600)
def dismiss_old_syncs(server: str) -> None:
    """Lets retention purge them. Whatever they left undone, a later sync finds by itself."""
    old = Run.objects.filter(
        component_name=SyncLink.name,
        state__in=RETRIABLE,
        dismissed=False,
        ended_at__lt=Now() - timedelta(days=RETENTION_DAYS.get()),
    )
    for_each(old.values_list("pk", flat=True), control.dismiss)
