"""A rehearsal is a run, so that a server with the source does it, and it can be cancelled."""

from dataclasses import replace

from django import forms

from splitter.engine.component import Component, Context, Selection, cleaned, rehearsal_context
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.statement.rehearsal.frozen import RehearsalSettings, rehearsable
from splitter.statement.rehearsal.trying import Rehearsing


class RehearsalParameters(forms.Form):
    """Any other parameter is one of the component that is rehearsed."""

    rehearses = forms.CharField(initial="statement")
    takes_over = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    only_counts = forms.BooleanField(required=False)


class Rehearsal(Component[RehearsalSettings]):
    name = "rehearsal"
    label = "Rehearsal"
    form = RehearsalParameters
    settings_type = RehearsalSettings
    listed = False
    is_rehearsal = True
    permission = "statement.write_sql"
    panel = "statement/report.html"

    def check(self, request: Request) -> None:
        self.freeze(request)

    def freeze(self, request: Request) -> RehearsalSettings:
        given = dict(request.parameters)
        own = cleaned(
            self.form, {name: given.pop(name) for name in self.form.base_fields if name in given}
        )
        work = rehearsable(own["rehearses"])
        settings = work.freeze(replace(request, component=work.name, parameters=given))
        return RehearsalSettings(**settings.model_dump(), **own)

    def next_step(self, context: Context[RehearsalSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        work = rehearsable(context.settings.rehearses)
        report = Rehearsing(work, rehearsal_context(context, work), context.settings).report()
        return Selection("Rehearsal", [], report)

    def repeats(self, run: Run) -> int:
        return 0


def request_for(request: Request) -> Request:
    rehearsal = rehearsable(request.component).rehearsal(request, only_counts=False)
    assert rehearsal
    return rehearsal
