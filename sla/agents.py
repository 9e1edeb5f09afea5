from datetime import timedelta

from django.db.models.functions import Now

from console.kit import sql
from sla.escalation.interval import Settings, catch_up
from sla.models import Interval
from sla.preferences import EVENT_RETENTION, INTERVAL
from splitter.engine.agent_registry import agent

KEPT = timedelta(days=2)
PURGED_AT_ONCE = 5000
# The assignment stays: were it gone, importing an old file would open it and escalate it again.
PURGE_EVENTS = """
    WITH purged AS (
        UPDATE sla_assignment SET events_purged = true WHERE id = ANY(ARRAY(
            SELECT id FROM sla_assignment a
            WHERE resolved < now() - make_interval(days => %s)
              AND EXISTS (SELECT FROM sla_event WHERE assignment_id = a.id)
            LIMIT %s FOR NO KEY UPDATE SKIP LOCKED))
        RETURNING id)
    DELETE FROM sla_event WHERE assignment_id = ANY(ARRAY(SELECT id FROM purged))
"""


@agent(every=INTERVAL.get)
def escalate(server: str) -> bool:
    settings = Settings.read()
    if not settings.runs_on(server):
        return False
    _, go_on = catch_up(server, settings)
    return go_on


@agent(every=3600)
def purge_old_intervals(server: str) -> None:
    Interval.objects.filter(ended__lt=Now() - KEPT).delete()


@agent(every=3600)
def purge_old_events(server: str) -> bool:
    days = EVENT_RETENTION.get()
    return bool(days and sql.execute(PURGE_EVENTS, [days, PURGED_AT_ONCE]))
