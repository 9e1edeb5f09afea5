from typing import Any

from auditlog.context import set_actor
from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.kit.refusal import Refusal
from splitter.engine import context
from splitter.engine.component import Component, Result, Selection, register
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import RunState
from splitter.imports import kind_registry
from splitter.imports.folder import ImportFolder
from splitter.imports.forms import read_options
from splitter.imports.models import Upload, UploadPart
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file


class ImportParameters(forms.Form):
    upload = forms.IntegerField(min_value=1)
    options = forms.JSONField(required=False)


register(ImportFolder)


@register
class Import(Component):
    """Its one key is the file, so the file is saved whole or not at all."""

    name = "import"
    form = ImportParameters
    permission = "imports.add_upload"
    listed = False
    panel = "imports/panel.html"

    def authorize(self, request: Request, user: User, saved: bool) -> None:
        super().authorize(request, user, saved)
        upload = Upload.objects.filter(pk=self.parameters(request.parameters)["upload"]).first()
        if upload and not user.has_perm(kind_registry.find(upload.kind).import_permission):
            raise PermissionDenied

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        if not (upload := Upload.objects.filter(pk=frozen["upload"]).first()):
            raise Refusal(f"There is no upload {frozen['upload']}.", "upload")
        if upload.size and not upload.parts.exists():
            raise Refusal(f"{upload} is no longer stored. Upload it again.", "upload")
        kind_registry.find(upload.kind).for_import(_options(frozen))
        return {**frozen, "file": upload.name, "kind": upload.kind}

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"Import {frozen['kind']} from {frozen['file']}"

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        return True

    def next_step(self, run: Run) -> Selection | None:
        if run.steps.exists():
            return None
        return Selection("File", [Keys.of([run.frozen["upload"]])], split="in order")

    def process(self, step: Step, keys: Keys) -> Result:
        upload = Upload.objects.get(pk=keys[0])
        options, user = _options(step.run.frozen), step.run.user
        with set_actor(user):
            chosen = kind_registry.find(upload.kind)
            outcome = import_file(chosen, upload.read(), options, context.report, user)
        for note in outcome.notes:
            step.run.note(note)
        skipped = {f"Line {row.line}": str(row) for row in outcome.skipped}
        return Result(outcome.counts, skipped=skipped)

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict.fromkeys(keys, step.run.frozen["file"])

    def finish(self, run: Run) -> None:
        if run.state == RunState.SUCCEEDED:
            UploadPart.objects.filter(upload=run.frozen["upload"]).delete()


def _options(frozen: dict[str, Any]) -> Options:
    return read_options(frozen["options"] or {})
