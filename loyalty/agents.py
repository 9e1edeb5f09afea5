from datetime import timedelta

from django.db.models.functions import Now

from loyalty.components import Engine
from loyalty.ledger import blocks
from loyalty.models import SystemRecord, Transaction
from loyalty.preferences import CONTINUOUS, PASSES
from splitter.engine.agent_registry import agent, any_of
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.engine.states import ENDED, RunState
from splitter.engine.timing import TICK

REST_AFTER_TROUBLE = timedelta(minutes=5)
LEFT = SystemRecord.objects.filter(attempt__ended_at__isnull=False)


@agent(every=TICK, exclusive=True, cue=lambda _: any_of(LEFT))
def synchronise_left_records(server: str) -> None:
    """Synchronises the system records of a process that has died, or has no more work."""
    for run in set(LEFT.values_list("attempt__task__run", flat=True)):
        blocks.synchronise(run, only_ended=True)


@agent(every=TICK, exclusive=True, cue=lambda _: any_of(PASSES.set_to(CONTINUOUS)))
def run_continuously(server: str) -> None:
    if PASSES.get() != CONTINUOUS:
        return
    runs = Run.objects.filter(component_name=Engine.name)
    if runs.exclude(state__in=ENDED).exists():
        return
    pending = Transaction.objects.filter(status=Transaction.State.PENDING)
    # What a cancelled or broken run left would otherwise start a new run at every tick.
    troubled = Run.objects.filter(pk__in=runs.values("pk")[:1]).exclude(state=RunState.SUCCEEDED)
    if last := troubled.filter(ended_at__gt=Now() - REST_AFTER_TROUBLE).first():
        left = last.state != RunState.PARTIAL or last.error or _left_work(last)
        pending = pending.filter(received_at__gt=last.created_at) if left else pending
    if pending.exists():
        distribute_data(Request(Engine.name))


def _left_work(run: Run) -> bool:
    """Says whether a member failed for another reason than a rejection."""
    rejected = Transaction.objects.filter(status=Transaction.State.REJECTED, step__run=run)
    return run.failures.count() > rejected.values("step", "member").distinct().count()
