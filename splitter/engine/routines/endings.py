"""What follows the end of a run."""

from typing import Any

from django.db import transaction
from django.db.models import Q
from django.dispatch import receiver

from console.kit.models import Notification
from splitter.engine.models import ProcessRun, Run
from splitter.engine.routines import chains
from splitter.engine.routines.notifications import announce
from splitter.engine.runs.signals import run_ended
from splitter.engine.states import RETRIABLE, ProcessState


@receiver(run_ended)
def notify(run: Run, done: int, failed: int, **_: Any) -> None:
    if not run.component.notifies:
        return
    notification = Notification(
        subject=f"{run} ({run.title}): {run.state}",
        body=f"{done:,} of {run.total:,} done, {failed:,} failed. {run.error}".strip(),
        path=run.get_absolute_url(),
    )
    announce(run.job, notification, badly=run.state in RETRIABLE)


@receiver(run_ended)
def advance_chain(run: Run, **_: Any) -> None:
    # After the commit, because a chain's lock comes before a run's.
    processes = ProcessRun.objects.filter(Q(run=run, state=ProcessState.RUNNING) | Q(waits_for=run))
    for pk in processes.values_list("chain_run", flat=True):
        transaction.on_commit(lambda pk=pk: chains.advance(pk), robust=True)  # type: ignore[misc]
