from datetime import timedelta

from django.db.models.functions import Now

from sla.interval import Settings, run_interval
from sla.models import Interval
from sla.preferences import INTERVAL
from splitter.engine.agent import agent

KEPT = timedelta(days=2)


@agent(every=INTERVAL.get)
def escalate(server: str) -> bool:
    settings = Settings.read()
    return settings.runs_on(server) and run_interval(server, settings).go_on


@agent(every=3600)
def purge_old_intervals(server: str) -> None:
    Interval.objects.filter(ended__lt=Now() - KEPT).delete()
