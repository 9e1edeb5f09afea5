"""Keeps two runs of the same work from changing a row twice.

A run's subjects are its job and a fingerprint of its work. Runs that share one are *related*.
"""

import json
from collections.abc import Collection, Mapping
from datetime import datetime
from hashlib import sha256
from typing import Any

from django.contrib.auth.models import User
from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Q, QuerySet, Sum
from django.db.models.expressions import RawSQL
from django.urls import reverse

from console.kit import sql
from console.kit.refusal import Alternative, Refusal, Unconfirmed, some
from console.kit.wording import counted
from splitter.engine import component
from splitter.engine.chunks import takeover
from splitter.engine.component import Settings
from splitter.engine.inputs import Inputs, digest
from splitter.engine.models import ChainRun, Chunk, Job, Run, Step
from splitter.engine.states import RunState

# Someone is waiting for the answer. Past this many keys, a question says "up to".
MOST_KEYS_COMPARED = 5_000_000


class Busy(Refusal):
    """Another run is in the way. A schedule or a chain waits for it, and anyone else is refused."""

    def __init__(self, message: str, run: Run) -> None:
        super().__init__(message, alternatives=[link_to(run)])
        self.run = run


def subjects_of(
    component_name: str, settings: Settings, job_id: int | None, inputs: Inputs | None = None
) -> list[str]:
    subjects = [job_subject(job_id)] if job_id else []
    if (identity := settings.identity) is not None:
        stored = json.loads(json.dumps(identity, cls=DjangoJSONEncoder))
        text = json.dumps([component_name, _as_typed(stored)], sort_keys=True)
        subjects.append(f"work {sha256(text.encode()).hexdigest()[:32]}")
    # With other inputs it is other work.
    suffix = f" with {digest(inputs)}" if inputs else ""
    return [each + suffix for each in subjects]


def job_subject(job_id: int) -> str:
    return f"job {job_id}"


def subjects_of_job(job: Job, given: Mapping[str, Any]) -> list[str]:
    """Gives the subjects that a run of the job would have, if it were started now."""
    try:
        work, inputs = component.find(job.component), job.read_inputs(given)
        request = work.stand_in(work.with_inputs(job.request, inputs))
        settings = component.find(request.component).freeze(request)
        return subjects_of(request.component, settings, job.pk, inputs)
    except Refusal:  # Starting it will say what is wrong.
        return [job_subject(job.pk)]


def related(subjects: Collection[str]) -> QuerySet[Run]:
    return Run.objects.filter(subjects__overlap=list(subjects)).defer("frozen")


def link_to(run: Run) -> Alternative:
    return Alternative(f"Show run {run.pk}", run.get_absolute_url())


def lock_and_find_active(subjects: Collection[str], resuming: bool = False) -> Run | None:
    """Finds a related run that has not ended. No other can start until the caller commits."""
    for subject in sorted(subjects):
        sql.lock(f"subject {subject}")
    active = related(subjects).filter(ended_at=None)
    if resuming:
        # A backup may hold two paused runs of one job. Neither could otherwise go first.
        active = active.exclude(state=RunState.PAUSED)
    return active.last()


def busy_with(run: Run) -> Busy:
    return Busy(
        f"{run} ({run.title}) does the same work, and is {run.state}. Two runs at once could "
        "change rows twice. Let it end, or cancel it.",
        run,
    )


def half_done(subjects: Collection[str]) -> Run | None:
    """Finds the last related run, if it stopped half done and a new start would repeat its rows."""
    last = related(subjects).filter(Q(tasks__done__gt=0) | Q(state=RunState.SUCCEEDED)).first()
    if last is None:
        return None
    last = last.last_successor()
    if last.state == RunState.SUCCEEDED or not last.ended_at or last.purged:
        return None
    return None if component.settings_of(last).is_harmless_to_repeat else last


def ask_if_half_done(subjects: Collection[str], user: User | None) -> None:
    if not (last := half_done(subjects)):
        return
    alternatives = [link_to(last)]
    if last.can_be_retried and user and user.has_perm("engine.control_run"):
        address = reverse("control_run", args=[last.pk])
        alternatives.insert(0, Alternative(f"Retry run {last.pk}", address, "retry"))
    done = counted(takeover.count_done(last.lineage()), component.of(last).unit.removesuffix("s"))
    way = "retry it" if last.can_be_retried else "take it over"
    raise Unconfirmed(
        f"{last} ({last.title}) is {last.state}, with {done} done. A new run does those again "
        f"that its selection still finds. To do only the rest, {way}.",
        alternatives=alternatives,
    )


def chain_run_of(run: Run) -> ChainRun | None:
    """Finds the chain run that started this run, or one that it takes over."""
    return ChainRun.objects.filter(processes__run__in=run.lineage()).first()


def runs_of(chain_run: ChainRun) -> list[int]:
    """Lists the runs that a chain run has started or gone on from.

    A chain may name a job twice, and then means it to be done twice.
    """
    runs = [each.last_successor() for each in Run.objects.filter(processes__chain_run=chain_run)]
    return [each.pk for run in runs for each in run.lineage()]


def accepted_until(run: Run) -> datetime:
    """Gives the moment before which the work of other runs is no reason to ask."""
    lineage = run.lineage()
    confirmations = [each.confirmed_at for each in lineage if each.confirmed_at]
    return max([lineage[-1].created_at, *confirmations])


def ask_if_done_since(run: Run) -> None:
    """Asks if a related run has done keys that this one, in going on, would do a second time."""
    since, own = accepted_until(run), [each.pk for each in run.lineage()]
    if chain_run := chain_run_of(run):
        own += runs_of(chain_run)
    compared, facts, links = 0, [], []
    for later in related(run.subjects).filter(ended_at__gt=since).exclude(pk__in=own):
        if not (done := _count_done_since(later, since)):
            continue
        compared += later.total + run.total
        twice = None if compared > MOST_KEYS_COMPARED else _count_twice(run, later, since)
        if twice != 0:
            rows = counted(twice or done, component.of(later).unit.removesuffix("s"))
            facts.append(f"run {later.pk} has since done {'up to ' if twice is None else ''}{rows}")
            links.append(link_to(later))
    if facts:
        left_by = run if run.steps.exists() else run.takes_over or run
        raise Unconfirmed(
            f"Of what run {left_by.pk} ({left_by.title}) left undone, {some(facts, 5)}. Going on "
            "may change them a second time.",
            alternatives=[links[0], link_to(left_by)],
        )


def _as_typed(value: object) -> object:
    """Makes all values text, and leaves out blanks.

    A form posts "5" and a blank where a file gives 5 and nothing, and they mean the same.
    """
    if isinstance(value, dict):
        return {name: _as_typed(each) for name, each in value.items() if each not in (None, "")}
    if isinstance(value, list):
        return [_as_typed(each) for each in value]
    return str(value)


def _count_done_since(run: Run, since: datetime) -> int:
    if run.purged:
        return takeover.count_done([run])
    chunks = Chunk.objects.filter(step__run=run, finished_at__gt=since)
    return int(chunks.aggregate(done=Sum("done", default=0))["done"])


def _count_twice(run: Run, later: Run, since: datetime) -> int | None:
    """Counts the keys that would be done twice, or returns None where the runs' keys cannot be
    compared.
    """
    if later.purged or later.component_name != run.component_name:
        return None
    total = 0
    for step in later.steps.defer("context"):
        alike = Step.objects.filter(run__in=run.lineage(), subject=step.subject).defer("context")
        theirs = takeover.done_by(step, since)
        if not alike or any(each.key_type != step.key_type for each in alike):
            if _count(theirs):
                return None
        elif own := alike.filter(run=run).first():
            total += _count(theirs, "INTERSECT", takeover.undone_by(own))
        else:
            # This run has yet to select its keys, and may take any that are not done.
            total += _count(
                theirs, "EXCEPT", takeover.done_before(run, step.subject, step.key_type)
            )
    return total


def _count(keys: RawSQL, operator: str = "", others: RawSQL | None = None) -> int:
    query, values = f"({keys.sql})", [*keys.params]
    if others:
        query, values = f"{query} {operator} ({others.sql})", [*values, *others.params]
    ((count,),) = sql.fetch(f"SELECT count(*) FROM ({query}) AS keys", values)
    return int(count)
