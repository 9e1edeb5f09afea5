"""Runs process chains. Every change to one is made under its lock, so a process starts once."""

from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django.dispatch import receiver

from console.kit import sql
from console.kit.audit import as_whoever_did, log_action
from console.kit.models import Notification
from console.kit.refusal import Refusal, Unconfirmed
from splitter.engine.db.sessions import brief_transaction
from splitter.engine.models import Chain, ChainRun, Process, ProcessRun, Run
from splitter.engine.routines import chain_restart
from splitter.engine.routines.notifications import announce
from splitter.engine.rules import chain_graph
from splitter.engine.runs import control, overlap
from splitter.engine.runs.lifecycle import run_ended
from splitter.engine.start import started_with
from splitter.engine.states import ENDED, ProcessState, RunState

UNFINISHED = [ProcessState.WAITING, ProcessState.RUNNING]


@transaction.atomic
def start(
    chain: Chain,
    user: User | None = None,
    key: str = "",
    attended: bool = False,
    is_scheduled: bool = False,
) -> ChainRun:
    """Starts a chain. If `attended`, a person is asked before it repeats a half-done run."""
    if user and not user.has_perm("engine.start_run"):
        raise PermissionDenied
    if earlier := started_with(key, ChainRun):
        return earlier
    processes = startable_processes(chain, user)
    _require_idle(chain)
    if attended:
        chain_restart.ask_if_half_done(chain, user)
    run = ChainRun.objects.create(
        chain=chain,
        title=chain.name,
        user=user,
        run_as=_name_of(user),
        idempotency_key=key,
        is_scheduled=is_scheduled,
    )
    for node in chain_graph.ordered([each.node for each in processes.values()]):
        job, inputs = processes[node.name].job_id, processes[node.name].inputs
        run.processes.create(
            name=node.name, links=node.links, wait_for=node.wait_for, job_id=job, inputs=inputs
        )
    log_action(run, "Start", chain=(None, chain))
    advance(run.pk)
    return run


def startable_processes(chain: Chain, user: User | None) -> dict[str, Process]:
    """Gives the chain's processes by name, if it has any and the user may start them all."""
    if user and not user.has_perm("engine.start_run"):
        raise PermissionDenied
    processes = {each.name: each for each in chain.processes.all()}
    if not processes:
        raise Refusal(f"The chain {chain} has no processes.")
    for each in processes.values():
        each.job.require_open_to(user)
    return processes


def behind() -> QuerySet[ProcessRun, int]:
    """Finds the chain runs that have yet to act on a cancel, or on the end of a run."""
    news = Q(run__state__in=ENDED) | Q(chain_run__cancelling=True)
    unblocked = Q(waits_for__state__in=ENDED) | Q(
        waits_for__isnull=False, chain_run__cancelling=True
    )
    processes = ProcessRun.objects.filter(
        Q(news, state=ProcessState.RUNNING) | unblocked, chain_run__state=ProcessState.RUNNING
    )
    return processes.values_list("chain_run", flat=True)


def advance(pk: int, can_ask: bool = False) -> None:
    """Starts the processes whose turn has come, and ends the chain after the last.

    It is safe to call at any time, from anywhere. A process that needs a confirmation fails, unless
    the caller `can_ask` for it.
    """
    with brief_transaction():
        chain_run = _lock(pk)
        if chain_run.state != ProcessState.RUNNING:
            return
        states: dict[str, str] = {}
        # They are stored predecessors first, so one pass settles everything.
        for process in chain_run.processes.all():
            before = (process.state, process.waits_for_id)
            _advance(chain_run, process, states, can_ask)
            states[process.name] = process.state
            if (process.state, process.waits_for_id) != before:
                process.save()
        if not set(states.values()).intersection(UNFINISHED):
            _end(chain_run, failed=[name for name in states if states[name] == ProcessState.FAILED])


@receiver(run_ended)
def advance_after_a_run(run: Run, **_: Any) -> None:
    # After the commit, because a chain's lock comes before a run's.
    processes = ProcessRun.objects.filter(Q(run=run, state=ProcessState.RUNNING) | Q(waits_for=run))
    for pk in processes.values_list("chain_run", flat=True):
        transaction.on_commit(lambda pk=pk: advance(pk), robust=True)  # type: ignore[misc]


def cancel(pk: int) -> None:
    with transaction.atomic():
        chain_run = _lock(pk)
        _require("cancel", chain_run)
        ChainRun.objects.filter(pk=pk).update(state=ProcessState.RUNNING, cancelling=True)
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
def restart(pk: int, user: User | None = None, confirmed: bool = False) -> None:
    """Goes on from the processes that failed, or from where a restore has left the chain."""
    chain_run = _lock(pk)
    _require("restart", chain_run)
    if user and not user.has_perm("engine.start_run"):
        raise PermissionDenied
    if chain_run.chain:
        _require_idle(chain_run.chain, but=pk)
    log_action(chain_run, "Restart", state=(chain_run.state, ProcessState.RUNNING))
    if chain_run.state == ProcessState.HELD:
        for run in Run.objects.filter(processes__chain_run=pk, ended_at=None):
            if not (run.is_working or run.state == RunState.AWAITING_APPROVAL):
                control.resume(run.pk, confirmed, user)
    else:
        unsuccessful = chain_run.processes.exclude(state=ProcessState.SUCCEEDED)
        unsuccessful.update(state=ProcessState.WAITING, error="")
    chain_restart.follow_replaced_jobs(chain_run)
    if not confirmed:
        chain_restart.ask_if_undone(chain_run)
        chain_restart.ask_if_run_since(chain_run)
    ChainRun.objects.filter(pk=pk).update(
        state=ProcessState.RUNNING,
        cancelling=False,
        is_scheduled=False,
        ended_at=None,
        run_as=_name_of(user),
        confirmed_at=Now() if confirmed else None,
    )
    advance(pk, can_ask=True)


def allowed_actions(chain_run: ChainRun) -> list[str]:
    if chain_run.state == ProcessState.RUNNING:
        return [] if chain_run.cancelling else ["cancel"]
    if chain_run.state == ProcessState.HELD:
        return ["restart", "cancel"]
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
    """Locks the chain run, which comes before any run's lock."""
    return ChainRun.objects.select_for_update(no_key=True).get(pk=pk)


def _require(action: str, chain_run: ChainRun) -> None:
    if action not in allowed_actions(chain_run):
        raise Refusal(f"Cannot {action} chain run {chain_run.pk}: it is {chain_run.state}.")


def _require_idle(chain: Chain, but: int = 0) -> None:
    sql.lock(f"chain {chain.pk}")
    if busy := chain.runs.filter(ended_at=None).exclude(pk=but).first():
        raise Refusal(
            f"{busy} of the chain {chain} is {busy.state}. Two runs at once could change rows "
            "twice. Let it end, or cancel it.",
            alternatives=[chain_restart.link_to(busy)],
        )


def _name_of(user: User | None) -> str:
    return user.username if user else ""


def _start(chain_run: ChainRun, process: ProcessRun, can_ask: bool) -> None:
    try:
        with transaction.atomic(), as_whoever_did(chain_run, "Start", "Restart"):
            process.run = chain_restart.begin(chain_run, process)
        process.state = ProcessState.RUNNING
    except overlap.Busy as busy:
        process.waits_for, process.error = busy.run, f"It waits for run {busy.run.pk} to end."
    except (Refusal, PermissionDenied) as error:
        if can_ask and isinstance(error, Unconfirmed):
            raise
        process.state, process.error = ProcessState.FAILED, str(error) or "Not allowed."


def _advance(
    chain_run: ChainRun, process: ProcessRun, states: dict[str, str], can_ask: bool
) -> None:
    if process.state == ProcessState.WAITING:
        process.waits_for, process.error = None, ""
        verdict = chain_graph.verdict(process.node, states)
        if chain_run.cancelling:
            process.state = ProcessState.CANCELLED
        elif verdict == "skip":
            process.state = ProcessState.SKIPPED
        elif verdict == "start":
            _start(chain_run, process, can_ask)
    if process.state == ProcessState.RUNNING and process.run and process.run.state in ENDED:
        if process.run.state == RunState.SUCCEEDED:
            process.state = ProcessState.SUCCEEDED
        else:
            process.state = ProcessState.CANCELLED if chain_run.cancelling else ProcessState.FAILED
            process.error = process.run.error or f"{process.run} is {process.run.state}."


def _end(chain_run: ChainRun, failed: list[str]) -> None:
    state = ProcessState.FAILED if failed else ProcessState.SUCCEEDED
    state = ProcessState.CANCELLED if chain_run.cancelling else state
    ChainRun.objects.filter(pk=chain_run.pk).update(state=state, ended_at=Now())
    outcome = "been cancelled" if chain_run.cancelling else state
    notification = Notification(
        subject=f"The chain {chain_run.title} has {outcome}",
        body=f"Failed: {', '.join(failed)}." if failed else "",
        path=chain_run.get_absolute_url(),
    )
    announce(chain_run.chain, notification, badly=state == ProcessState.FAILED)
