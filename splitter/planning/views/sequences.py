from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.template.response import TemplateResponse
from django.views.decorators.http import require_POST

from console.kit.forms import style
from console.kit.refusal import Refusal, Unconfirmed
from console.kit.ui.pages import page, posted_key, render, user_of
from console.kit.ui.stale import version_of, was_edited
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import undo_run
from splitter.engine.views.start import start_from_page
from splitter.engine.views.tables import OutcomeTable
from splitter.planning.advice import advise
from splitter.planning.components import ExecuteSequence, SequenceParameters
from splitter.planning.forms import StepForm
from splitter.planning.models import Lock, Sequence, SequenceStep, Variant
from splitter.planning.rules import notation
from splitter.planning.runs import master_lock, undo

RECENT = 10


class StartForm(SequenceParameters):
    def __init__(self, sequence: Sequence, user: User, data: Any) -> None:
        super().__init__(data)
        del self.fields["sequence"], self.fields["packaging"], self.fields["accept_changed_data"]
        variants = Variant.objects.filter(Q(user="") | Q(user=user.username))
        self.fields["variant"].choices = [  # type: ignore[attr-defined]
            ("", "None"),
            *(
                (each.name, f"{each} ({notation.spell(each.values, ', ')})"[:120])
                for each in variants
            ),
        ]
        if not sequence.variables():
            del self.fields["variant"], self.fields["values"]


@page("planning.view_sequence")
def sequence_page(request: HttpRequest, pk: int) -> HttpResponse:
    sequence = get_object_or_404(Sequence, pk=pk)
    return _show(request, sequence, StartForm(sequence, user_of(request), None))


@page("planning.view_sequence", "engine.start_run")
@require_POST
def start_sequence(request: HttpRequest, pk: int) -> HttpResponse:
    sequence = get_object_or_404(Sequence, pk=pk)
    form = StartForm(sequence, user_of(request), request.POST)
    subject = f"{sequence}, or a variant," if "variant" in form.fields else sequence
    if form.is_valid() and not was_edited(request, subject, _version(sequence, form)):
        given = {name: value for name, value in form.cleaned_data.items() if value}
        wanted = Request(ExecuteSequence.name, parameters={"sequence": sequence.name, **given})
        try:
            return redirect(start_from_page(request, wanted))
        except Unconfirmed:
            raise
        except Refusal as refusal:
            form.add_error(None, str(refusal))
    return _show(request, sequence, form)


def _version(sequence: Sequence, form: forms.Form) -> str:
    steps = sequence.steps.select_related("function")
    work = [(each.function.definition, each.filter) for each in steps if each.function]
    return version_of(work, getattr(form.fields.get("variant"), "choices", None))


def _show(request: HttpRequest, sequence: Sequence, form: forms.Form) -> HttpResponse:
    steps = list(sequence.steps.select_related("function"))
    runs = Run.objects.filter(component_name=ExecuteSequence.name, frozen__sequence=sequence.name)
    return render(
        request,
        "planning/sequence.html",
        f"Sequence: {sequence}",
        sequence=sequence,
        steps=steps,
        version=_version(sequence, form),
        advice=[advise(step) for step in steps if step.function],
        form=style(form),
        outcomes=OutcomeTable(
            list(runs.defer("frozen").prefetch_related("undos")[:RECENT]),
            empty_text="It has not run yet.",
        ),
    )


@page("planning.view_sequence")
def packaging_advice(request: HttpRequest) -> HttpResponse:
    """Advises on the steps as they stand in the sequence's form, saved or not."""
    advice = []
    for prefix in (
        name.removesuffix("-function") for name in request.POST if name.endswith("-function")
    ):
        form = StepForm(request.POST, prefix=prefix)
        form.is_valid()
        if form.cleaned_data.get("function") and f"{prefix}-DELETE" not in request.POST:
            advice.append(advise(SequenceStep(**{"number": 0, **form.cleaned_data})))
    return TemplateResponse(request, "planning/advice.html", {"advice": advice})


@page("engine.start_run")
def undo_sequence(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Run, pk=pk)
    cubes = undo.restorable_cubes(run)
    if request.method == "POST":
        return redirect(undo_run(run, user_of(request), posted_key(request)))
    return render(request, "planning/undo.html", f"Undo run {pk}?", run=run, cubes=cubes)


@page("planning.view_lock", "engine.start_run")
def delete_lock(request: HttpRequest, pk: int) -> HttpResponse:
    lock = Lock.objects.filter(pk=pk).first()
    if lock is None:
        messages.info(request, "The lock has been released already.")
    elif "confirmed" in request.POST:
        master_lock.delete(lock, user_of(request))
        messages.success(request, f"The lock of {lock} is deleted.")
    else:
        allowed = master_lock.may_delete(lock, user_of(request))
        title = "Delete the master lock?"
        return render(request, "planning/delete_lock.html", title, lock=lock, allowed=allowed)
    return redirect("admin:planning_lock_changelist")
