"""A run of a job with `approval` waits until a second person lets it go on.

Its settings and inputs are fixed when it is requested, so what runs is what was approved.
"""

import psutil
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models.functions import Now

from console.kit.refusal import Refusal
from splitter.engine.inputs import Inputs, digest
from splitter.engine.models import Chain, Job, Run
from splitter.engine.runs import stops
from splitter.engine.states import RunState

BY_HAND, OWN_SCHEDULE = "one start", "its schedule"
PERMISSION = "engine.approve_run"


def scope_of(job: Job, inputs: Inputs, schedule: str) -> str:
    """Says what an approval would be given for. `schedule` names the one that starts the run."""
    return f"{schedule}, revision {job.revision} {digest(inputs)}".strip() if schedule else BY_HAND


def standing(job: Job | None, scope: str) -> Run | None:
    """Finds the run with which a schedule was approved, if nothing has been edited since."""
    if job is None or scope in ("", BY_HAND):
        return None
    return job.runs.filter(approval=scope).exclude(approved_at=None).defer("frozen").last()


def ask(run: Run) -> None:
    who = f"{run.user} has started it" if run.user else "A command has started it"
    if run.approval != BY_HAND:
        who = "Its schedule has started it. Approving it approves the schedule, until the next edit"
    stops.needs_a_person.send(Run, run=run, reason=f"It waits for approval. {who}.")


def obstacle(run: Run, user: User | None) -> str:
    """Says why this user may not approve the run. Without a user, it is a command."""
    if user and user.pk == run.user_id:
        return "Nobody approves a run that they have started."
    if user and run.approval != BY_HAND:
        if run.job and run.job.edited_by == user.username:
            return "Nobody approves the schedule of a job that they have last edited."
        if Chain.objects.filter(runs__processes__run=run, edited_by=user.username).exists():
            return "Nobody approves the schedule of a chain that they have last edited."
    if run.rehearsal and not run.rehearsal.ended_at:
        return f"Its rehearsal, run {run.rehearsal_id}, has not ended. Look at that first."
    return ""


def decide(run: Run, user: User | None, approved: bool) -> None:
    """Records the decision. The caller holds the run's lock, and moves its tasks on."""
    if user and not user.has_perm(PERMISSION):
        raise PermissionDenied(f"This needs the permission {PERMISSION}.")
    if approved and (problem := obstacle(run, user)):
        raise Refusal(problem)
    name = user.username if user else f"the system account {psutil.Process().username()}"
    if approved:
        run.move(RunState.PLANNING, approved_by=name, approved_at=Now())
        run.log(f"Approved by {name}.")
    else:
        run.move(RunState.CANCELLING)
        run.note(f"Rejected by {name}.")
