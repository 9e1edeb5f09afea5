"""Runs process chains. Every change to one is made under its lock, so a process starts once."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from console.kit import sql
from console.kit.audit import log_action
from console.kit.models import Notification
from console.kit.refusal import Refusal
from splitter.engine import control, graph, takeover
from splitter.engine.announcing import announce
from splitter.engine.database import brief_transaction
from splitter.engine.models import Chain, ChainRun, ProcessRun, Run
from splitter.engine.start import distribute_data
from splitter.engine.states import ENDED, RETRIABLE, ProcessState, RunState
from splitter.engine.summary import find_run

UNFINISHED = [ProcessState.WAITING, ProcessState.RUNNING]


@transaction.atomic
def start(chain: Chain, user: User | None = None, key: str = "") -> ChainRun:
    if user and not user.has_perm("engine.start_run"):
        raise PermissionDenied
    if key:
        sql.lock(key)
        if earlier := ChainRun.objects.filter(idempotency_key=key).first():
            return earlier
    processes = {each.name: each for each in chain.processes.all()}
    if not processes:
        raise Refusal(f"The chain {chain} has no processes.")
    run = ChainRun.objects.create(chain=chain, title=chain.name, user=user, idempotency_key=key)
    for node in graph.ordered([each.node for each in processes.values()]):
        job = processes[node.name].job_id
        run.processes.create(name=node.name, links=node.links, wait_for=node.wait_for, job_id=job)
    log_action(run, "Start", chain=(None, chain))
    advance(run.pk)
    return run


def behind() -> QuerySet[ProcessRun, int]:
    """The chain runs that have yet to act on a cancel, or on the end of a process's run."""
    news = Q(run__state__in=ENDED) | Q(chain_run__cancelling=True)
    processes = ProcessRun.objects.filter(news, state=ProcessState.RUNNING)
    return processes.values_list("chain_run", flat=True)


def advance(pk: int) -> None:
    """Safe to call at any time, from anywhere."""
    with brief_transaction():
        chain_run = _lock(pk)
        if chain_run.state != ProcessState.RUNNING:
            return
        states: dict[str, str] = {}
        # They are stored predecessors first, so one pass settles everything.
        for process in chain_run.processes.all():
            before = process.state
            _advance(chain_run, process, states)
            states[process.name] = process.state
            if process.state != before:
                process.save()
        if not set(states.values()).intersection(UNFINISHED):
            _end(chain_run, failed=[name for name in states if states[name] == ProcessState.FAILED])


def cancel(pk: int) -> None:
    with transaction.atomic():
        chain_run = _lock(pk)
        _require("cancel", chain_run)
        ChainRun.objects.filter(pk=pk).update(cancelling=True)
        log_action(chain_run, "Cancel", state=(chain_run.state, "cancelling"))
    catch_up(pk)


def catch_up(pk: int) -> None:
    # Outside the chain's lock: a run must be seen to be cancelling before it is halted.
    runs = Run.objects.filter(processes__chain_run=pk, processes__chain_run__cancelling=True)
    for run in runs.exclude(state__in=ENDED):
        with suppress(Refusal):  # It has just ended, or is being cancelled already.
            control.cancel(run.pk)
    advance(pk)


@transaction.atomic
def restart(pk: int) -> None:
    """From the processes that failed. Those that succeeded are not run again."""
    chain_run = _lock(pk)
    _require("restart", chain_run)
    log_action(chain_run, "Restart", state=(chain_run.state, ProcessState.RUNNING))
    ChainRun.objects.filter(pk=pk).update(
        state=ProcessState.RUNNING, cancelling=False, ended_at=None
    )
    unsuccessful = chain_run.processes.exclude(state=ProcessState.SUCCEEDED)
    unsuccessful.update(state=ProcessState.WAITING, error="")
    advance(pk)


ACTIONS = {"cancel": cancel, "restart": restart}


def allowed_actions(chain_run: ChainRun) -> list[str]:
    if chain_run.state == ProcessState.RUNNING:
        return [] if chain_run.cancelling else ["cancel"]
    return [] if chain_run.state == ProcessState.SUCCEEDED else ["restart"]


def summarise(pk: int) -> dict[str, Any]:
    if not (chain_run := ChainRun.objects.filter(pk=pk).first()):
        raise Refusal(f"There is no chain run {pk}.")
    processes = [
        {"name": each.name, "state": each.state, "run": each.run_id, "error": each.error}
        for each in chain_run.processes.all()
    ]
    details = {"chain": chain_run.title, "state": chain_run.state, "seconds": chain_run.seconds}
    return {"id": pk, **details, "processes": processes}


def _lock(pk: int) -> ChainRun:
    """Before any run's lock."""
    return ChainRun.objects.select_for_update(no_key=True).get(pk=pk)


def _require(action: str, chain_run: ChainRun) -> None:
    if action not in allowed_actions(chain_run):
        raise Refusal(f"Cannot {action} chain run {chain_run.pk}: it is {chain_run.state}.")


def _advance(chain_run: ChainRun, process: ProcessRun, states: dict[str, str]) -> None:
    if process.state == ProcessState.WAITING:
        verdict = graph.verdict(process.node, states)
        if chain_run.cancelling:
            process.state = ProcessState.CANCELLED
        elif verdict == "skip":
            process.state = ProcessState.SKIPPED
        elif verdict == "start":
            try:
                with transaction.atomic():
                    process.run, process.state = (
                        _begin(process, chain_run.user),
                        ProcessState.RUNNING,
                    )
            except (Refusal, PermissionDenied) as error:
                process.state, process.error = ProcessState.FAILED, str(error) or "Not allowed."
    if process.state == ProcessState.RUNNING and process.run and process.run.state in ENDED:
        if process.run.state == RunState.SUCCEEDED:
            process.state = ProcessState.SUCCEEDED
        else:
            process.state = ProcessState.CANCELLED if chain_run.cancelling else ProcessState.FAILED
            process.error = process.run.error or f"{process.run} is {process.run.state}."


def _begin(process: ProcessRun, user: User | None) -> Run:
    """After a restart it goes on from its earlier run, so that no row is done twice."""
    earlier = process.run
    while earlier and (successor := Run.objects.filter(takes_over=earlier).first()):
        earlier = successor
    if earlier and earlier.state not in RETRIABLE | {RunState.CANCELLED}:
        return earlier  # An operator has retried or corrected it already.
    if process.job is None:
        raise Refusal("Its job has been deleted.")
    request = process.job.request
    if earlier and (earlier.takes_over_id or find_run(earlier.pk).done):
        if earlier.state in RETRIABLE and replace(earlier.request, take_over=None) == request:
            control.retry(earlier.pk, user=user)
            return Run.objects.get(pk=earlier.pk)
        if problem := takeover.obstacle(earlier):
            raise Refusal(problem)
        request = replace(request, take_over=earlier.pk)
    return distribute_data(request, user, job=process.job)


def _end(chain_run: ChainRun, failed: list[str]) -> None:
    state = ProcessState.FAILED if failed else ProcessState.SUCCEEDED
    state = ProcessState.CANCELLED if chain_run.cancelling else state
    ChainRun.objects.filter(pk=chain_run.pk).update(state=state, ended_at=Now())
    notification = Notification(
        subject=f"The chain {chain_run.title} has {'been ' * chain_run.cancelling}{state}",
        body=f"Failed: {', '.join(failed)}." if failed else "",
        path=chain_run.get_absolute_url(),
    )
    announce(chain_run.chain, notification, badly=state == ProcessState.FAILED)
