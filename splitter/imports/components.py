from typing import Any

from auditlog.context import set_actor
from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from console.kit.refusal import Refusal
from splitter.engine.component import (
    Component,
    Context,
    HarmlessSettings,
    Result,
    Selection,
    cleaned,
    offers,
    register,
)
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.engine.states import RunState
from splitter.imports import kind_registry
from splitter.imports.folder import ImportFolder, folders
from splitter.imports.forms import read_options
from splitter.imports.models import Upload, UploadPart
from splitter.imports.reading.pipeline import import_file


class ImportParameters(forms.Form):
    upload = forms.IntegerField(min_value=1)
    options = forms.JSONField(required=False)


class ImportSettings(HarmlessSettings):
    upload: int
    options: dict[str, Any] | None
    file: str
    kind: str

    def title(self, label: str) -> str:
        return f"Import {self.kind} from {self.file}"


register(ImportFolder)
offers(folders)


@register
class Import(Component[ImportSettings]):
    """Its one key is the file, so the file is saved whole or not at all."""

    name = "import"
    form = ImportParameters
    permission = "imports.add_upload"
    settings_type = ImportSettings
    listed = False
    unit = "files"
    panel = "imports/panel.html"

    def authorize(self, request: Request, user: User, saved: bool) -> None:
        super().authorize(request, user, saved)
        upload = Upload.objects.filter(pk=cleaned(self.form, request.parameters)["upload"]).first()
        if upload and not user.has_perm(kind_registry.find(upload.kind).import_permission):
            raise PermissionDenied

    def freeze(self, request: Request) -> ImportSettings:
        given = cleaned(self.form, request.parameters)
        if not (upload := Upload.objects.filter(pk=given["upload"]).first()):
            raise Refusal(f"There is no upload {given['upload']}.", "upload")
        if upload.size and not upload.parts.exists():
            raise Refusal(f"{upload} is no longer stored. Upload it again.", "upload")
        kind_registry.find(upload.kind).for_import(read_options(given["options"] or {}))
        return ImportSettings(**given, file=upload.name, kind=upload.kind)

    def next_step(self, context: Context[ImportSettings]) -> Selection | None:
        if context.run.steps.exists():
            return None
        return Selection("File", [Keys.of([context.settings.upload])], split="in order")

    def process(self, context: Context[ImportSettings], keys: Keys) -> Result:
        upload = Upload.objects.get(pk=keys[0])
        options, user = read_options(context.settings.options or {}), context.run.user
        with set_actor(user):
            chosen = kind_registry.find(upload.kind)
            outcome = import_file(chosen, upload.read(), options, context.report, user)
        for note in outcome.notes:
            context.run.note(note)
        skipped = {f"Line {row.line}": str(row) for row in outcome.skipped}
        return Result(outcome.counts, skipped=skipped)

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return dict.fromkeys(keys, ImportSettings.of(step.run).file)

    def finish(self, run: Run) -> None:
        if run.state == RunState.SUCCEEDED:
            UploadPart.objects.filter(upload=ImportSettings.of(run).upload).delete()
