"""Begins a chain's process so that, after a restart, no row is done twice and none is left out."""

import json
from dataclasses import replace
from functools import partial
from hashlib import sha256

from django.contrib.auth.models import User
from django.db.models import Q
from django.urls import reverse

from console.kit.refusal import Alternative, Refusal, Unconfirmed, quote
from splitter.engine import component
from splitter.engine.chunks import takeover
from splitter.engine.models import Chain, ChainRun, Process, ProcessRun, Run
from splitter.engine.runs import control, overlap
from splitter.engine.start import authorized, distribute_data
from splitter.engine.states import STOPPED_SHORT, ProcessState, RunState


def begin(chain_run: ChainRun, process: ProcessRun) -> Run:
    """Starts the process's job, or goes on from its earlier run."""
    earlier = process.run.last_successor() if process.run else None
    if earlier and earlier.state not in STOPPED_SHORT:
        return earlier  # An operator has retried or corrected it already.
    job, user, confirmed = process.job, _user_of(chain_run), bool(chain_run.confirmed_at)
    if job is None:
        raise Refusal("Its job has been deleted.")
    if earlier and earlier.asks and not confirmed:
        raise Unconfirmed(earlier.error, alternatives=[overlap.link_to(earlier)])
    inputs, schedule = job.read_inputs(process.inputs), _schedule_of(chain_run, process)
    start = partial(distribute_data, user=user, job=job, inputs=inputs, schedule=schedule)
    done = takeover.count_done(earlier.lineage()) if earlier else 0
    # A call that failed may have arrived all the same, so its idempotency key must stay.
    if not (earlier and (done or component.of(earlier).one_by_one)):
        return start(job.request)
    wanted = authorized(job.request, user, job, inputs)
    is_same = replace(earlier.request, take_over=None) == wanted
    if earlier.can_be_retried and is_same and earlier.inputs == inputs:
        control.retry(earlier.pk, confirmed, user)
        return Run.objects.get(pk=earlier.pk)
    try:
        return start(replace(job.request, take_over=earlier.pk), confirmed=confirmed)
    except takeover.Impossible as reason:
        if done and not (confirmed or component.settings_of(earlier).is_harmless_to_repeat):
            raise Unconfirmed(
                f"The process {quote(process.name)} can only start afresh, which may repeat the "
                f"{done:,} {component.of(earlier).unit} that it has done. {reason}",
                alternatives=[overlap.link_to(earlier)],
            ) from reason
        return start(job.request)


def follow_replaced_jobs(chain_run: ChainRun) -> None:
    """Gives each process that is still to run the job that the chain now names for it."""
    if chain_run.chain is None:
        return
    current = {each.name: each for each in chain_run.chain.processes.all()}
    processes = list(chain_run.processes.all())
    added = [each for name, each in current.items() if name not in {p.name for p in processes}]
    new_names: dict[str, str] = {}
    for process in processes:
        # A process is called by its job's name by default, so replacing the job may rename it.
        now = current.get(process.name) or _replacement(process, added, new_names)
        if now:
            new_names[process.name] = now.name
            added = [each for each in added if each != now]
        if process.state != ProcessState.WAITING:
            continue
        if now is None:
            raise Refusal(
                f"The process {quote(process.name)} is no longer in the chain, and no other "
                "clearly takes its place. Give its replacement that name, or start the chain anew."
            )
        followed = {new_names.get(name, name) for name, _ in process.links}
        if skipped := sorted({name for name, _ in now.node.links} - followed):
            raise Refusal(
                f"The process {quote(now.name)} now follows {quote(skipped[0])}, which this run of "
                "the chain would not wait for. Take that link out, or start the chain anew."
            )
        ProcessRun.objects.filter(pk=process.pk).update(job=now.job_id, inputs=now.inputs)


def ask_if_run_since(chain_run: ChainRun) -> None:
    """Asks if a job that a restart would start afresh has been run since the chain began."""
    own = overlap.runs_of(chain_run)
    for process in chain_run.processes.filter(state=ProcessState.WAITING).exclude(job=None):
        earlier = process.run.last_successor() if process.run else None
        if earlier and (
            earlier.state == RunState.SUCCEEDED or takeover.count_done(earlier.lineage())
        ):
            continue  # Going on from that run compares the keys.
        assert process.job
        subjects = [
            *overlap.subjects_of_job(process.job, process.inputs),
            *(earlier.subjects if earlier else []),
        ]
        since = Q(ended_at=None) | Q(ended_at__gt=chain_run.created_at, tasks__done__gt=0)
        later = overlap.related(subjects).filter(since).exclude(pk__in=own).first()
        if later and not component.settings_of(later).is_harmless_to_repeat:
            raise Unconfirmed(
                f"Since the chain began, run {later.pk} ({later.title}) has done the work of the "
                f"process {quote(process.name)}: it is {later.state}, with "
                f"{takeover.count_done([later]):,} {component.of(later).unit} done. A restart may "
                "change them a second time.",
                alternatives=[overlap.link_to(later), link_to(chain_run)],
            )


def ask_if_undone(chain_run: ChainRun) -> None:
    """Asks before later processes build on the work of one that has been undone since."""
    for process in chain_run.processes.filter(state=ProcessState.SUCCEEDED).exclude(run=None):
        assert process.run
        for run in process.run.last_successor().lineage():
            if undo := run.undone_by():
                raise Unconfirmed(
                    f"Run {undo.pk} has undone the process {quote(process.name)}. A restart does "
                    "not do it again, and the processes after it may rely on its work. Start the "
                    "chain anew instead.",
                    alternatives=[overlap.link_to(undo), link_to(chain_run)],
                )


def ask_if_half_done(chain: Chain, user: User | None) -> None:
    """Asks before a new run repeats what the chain, or one of its jobs, has left half done."""
    last = chain.runs.first()
    if last and last.state != ProcessState.SUCCEEDED:
        runs = Run.objects.filter(pk__in=overlap.runs_of(last), tasks__done__gt=0).distinct()
        harmed = [run for run in runs if not component.settings_of(run).is_harmless_to_repeat]
        if harmed:
            alternatives = [link_to(last)]
            if user and user.has_perm("engine.control_run"):
                address = reverse("control_chain_run", args=[last.pk])
                alternatives.insert(0, Alternative("Restart from what failed", address, "restart"))
            done = (
                f"{takeover.count_done([run]):,} {component.of(run).unit} ({run.title})"
                for run in reversed(harmed)
            )
            raise Unconfirmed(
                f"{last} stopped before its end, and had done {', '.join(done)}. A new run does "
                "those again. To do only the rest, restart it.",
                alternatives=alternatives,
            )
    for process in chain.processes.select_related("job"):
        overlap.ask_if_half_done(overlap.subjects_of_job(process.job, process.inputs), user)


def link_to(chain_run: ChainRun) -> Alternative:
    return Alternative(f"Show chain run {chain_run.pk}", chain_run.get_absolute_url())


def _schedule_of(chain_run: ChainRun, process: ProcessRun) -> str:
    """Names what an approval of the process would stand for. Any edit of the chain changes it."""
    if not (chain_run.is_scheduled and (chain := chain_run.chain)):
        return ""
    processes = chain_run.processes.values_list("name", "job", "links", "wait_for", "inputs")
    definition = [chain.schedule, chain.zone, chain.run_as, [*processes.order_by("name")]]
    digest = sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()[:32]
    return f"process {process.name} of chain {chain.pk} {digest}"


def _replacement(
    process: ProcessRun, added: list[Process], new_names: dict[str, str]
) -> Process | None:
    """Finds the one new process with the same job or, failing that, with the same links."""
    links = {(new_names.get(name, name), on) for name, on in process.links}
    same_job = [each for each in added if each.job_id == process.job_id]
    same_links = [each for each in added if {(name, on) for name, on in each.node.links} == links]
    found = same_job or same_links
    return found[0] if len(found) == 1 else None


def _user_of(chain_run: ChainRun) -> User | None:
    user = User.objects.filter(username=chain_run.run_as, is_active=True).first()
    if chain_run.run_as and not user:
        raise Refusal(
            f"The chain runs as {quote(chain_run.run_as)}, who is no active user. Restart it, and "
            "it runs as you."
        )
    return user
