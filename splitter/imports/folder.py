"""Imports the files that arrive in a folder, oldest first, and none twice."""

import hashlib
import os
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

import psutil
from django import forms
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from pydantic import RootModel

from console.kit import environment, sql
from console.kit.files.table import MAX_FILE
from console.kit.files.text import read_file
from console.kit.refusal import Refusal, quote, require_known, some
from splitter.engine.component import (
    Component,
    Context,
    Group,
    HarmlessSettings,
    Result,
    Selection,
    cleaned,
)
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Server
from splitter.engine.request import Request
from splitter.imports import kind_registry
from splitter.imports.forms import OptionsForm
from splitter.imports.models import SeenFile
from splitter.imports.options import Options
from splitter.imports.reading.pipeline import import_file

UNFINISHED = [".*", "~*", "*.part", "*.partial", "*.tmp", "*.crdownload", "*.filepart"]
OFFER = "folder "
OWN = ["folder", "kind", "pattern", "quiet_seconds"]


class FolderParameters(OptionsForm):
    folder = forms.CharField(help_text="NAME, as in LOADSPLITTER_FOLDER_<NAME> on the servers.")
    kind = forms.ChoiceField(
        choices=lambda: [(name, each.label) for name, each in kind_registry.importable().items()],
        help_text="What the files hold.",
    )
    pattern = forms.CharField(initial="*", help_text="Such as *.csv. Default: every file.")
    quiet_seconds = forms.IntegerField(
        initial=5,
        min_value=0,
        max_value=600,
        help_text="A file counts as whole once it has not changed for this long. Default: 5.",
    )

    field_order = [*OWN, "map", "set", "type"]


class FolderSettings(HarmlessSettings):
    """Its further fields are the options of an import."""

    folder: str
    kind: str
    pattern: str
    quiet_seconds: int

    def title(self, label: str) -> str:
        return f"Import {self.kind} from the folder {self.folder}"

    @property
    def needs(self) -> list[str]:
        return [OFFER + self.folder]

    @property
    def import_options(self) -> Options:
        return Options(**{name: each for name, each in (self.model_extra or {}).items() if each})

    @property
    def path(self) -> Path:
        return Path(environment.named("folder")[self.folder])


class Stamps(RootModel[dict[str, str]]):
    """Each selected file's size and time, by its name."""


def folders() -> list[str]:
    return [OFFER + name for name in environment.named("folder")]


class ImportFolder(Component[FolderSettings]):
    name = "import_folder"
    label = "Import a folder"
    group = Group.AREAS
    summary = "Import the files that wait in a folder of a server."
    unit = "files"
    form = FolderParameters
    settings_type = FolderSettings
    permission = "imports.add_upload"

    def authorize(self, request: Request, user: User, saved: bool) -> None:
        super().authorize(request, user, saved)
        chosen = kind_registry.find(self._settings(request).kind)
        if not (saved or user.has_perm(chosen.import_permission)):
            raise PermissionDenied

    def check(self, request: Request) -> None:
        self._settings(request)

    def freeze(self, request: Request) -> FolderSettings:
        settings = self._settings(request)
        offers = {offer for each in Server.objects.all() for offer in each.offers} | {*folders()}
        known = [each.removeprefix(OFFER) for each in offers if each.startswith(OFFER)]
        require_known("folder", [settings.folder], known, "folder")
        return settings

    def repeats(self, run: Run) -> int:
        return 0

    def next_step(self, context: Context[FolderSettings]) -> Selection | None:
        run, settings = context.run, context.settings
        if run.steps.exists():
            return None
        first = _new_files(settings)
        newest = max((status.st_ctime for status in first.values()), default=0)
        quiet = settings.quiet_seconds
        if (wait := min(newest + quiet - time.time(), quiet)) > 0:
            context.report("Waiting for the newest file to settle")
            time.sleep(wait)
        second, written = _new_files(settings), _open_for_writing() if first else set()
        whole = [
            path
            for path, status in sorted(second.items(), key=lambda each: (each[1].st_mtime, each[0]))
            if path in first and _stamp(first[path]) == _stamp(status) and status.st_size
            if str(path.resolve()) not in written
        ]
        if left := [quote(path.name) for path in second if path not in whole]:
            run.note(f"Left for a later run, as empty or still being written: {some(left)}.")
        stamps = {path.name: _stamp(second[path]) for path in whole}
        return Selection(
            "Files", Keys.cut(stamps, 1, "text"), Stamps(stamps), "text", 1, "in order"
        )

    def process(self, context: Context[FolderSettings], keys: Keys) -> Result:
        total = Result()
        for name in keys:
            total += self._import(context, name)
        return total

    def _settings(self, request: Request) -> FolderSettings:
        given = cleaned(self.form, request.parameters)
        settings = FolderSettings(**given | {"folder": given["folder"].lower()})
        kind_registry.find(settings.kind).choose(settings.import_options.own)
        return settings

    def _import(self, context: Context[FolderSettings], name: str) -> Result:
        settings = context.settings
        path, origin = settings.path / name, {"folder": settings.folder, "kind": settings.kind}
        try:
            with transaction.atomic():
                # Two runs may have selected the same file.
                sql.lock(f"folder {settings.folder}")
                if not (settled := _read_settled(path, context)):
                    return Result(
                        skipped={name: "It is gone, or has changed. A later run looks again."}
                    )
                data, stamp = settled
                digest = hashlib.sha256(data).hexdigest()
                twin = SeenFile.objects.filter(**origin, digest=digest).first()
                SeenFile.objects.create(**origin, name=name, stamp=stamp, digest=digest)
                if twin:
                    return Result(skipped={name: f"Its content was imported before, as {twin}."})
                # A saved job's options are those of whoever saved it, not of who starts it.
                user = None if context.run.job_id else context.run.user
                outcome = import_file(
                    kind_registry.find(settings.kind),
                    data,
                    settings.import_options,
                    context.report,
                    user,
                )
        except Refusal as refusal:
            return Result(failed={name: str(refusal)})
        for note in outcome.notes:
            context.run.note(f"{name}: {note}")
        skipped = {f"{name}, line {row.line}": str(row) for row in outcome.skipped}
        return Result({"files": 1, **outcome.counts}, skipped=skipped)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


def _new_files(settings: FolderSettings) -> dict[Path, os.stat_result]:
    seen = SeenFile.objects.filter(folder=settings.folder, kind=settings.kind)
    known = set(seen.values_list("name", "stamp"))
    try:
        paths = list(settings.path.iterdir())
    except OSError as error:
        raise Refusal(f"The folder {settings.folder} cannot be read: {error.strerror}.") from error
    found = {}
    for path in paths:
        name = path.name.lower()
        wanted = fnmatch(name, settings.pattern.lower()) and name.isprintable()
        with suppress(FileNotFoundError):
            if wanted and path.is_file() and not any(fnmatch(name, each) for each in UNFINISHED):
                found[path] = path.stat()
    return {
        path: status for path, status in found.items() if (path.name, _stamp(status)) not in known
    }


def _open_for_writing() -> set[str]:
    """Catches a writer on this host that has stalled for longer than the quiet time."""
    opened = (each.info["open_files"] or [] for each in psutil.process_iter(["open_files"]))
    return {file.path for files in opened for file in files if getattr(file, "mode", "r") != "r"}


def _read_settled(path: Path, context: Context[FolderSettings]) -> tuple[bytes, str] | None:
    """Reads a file that has stopped changing.

    A retry also takes a file that has been corrected since, once that too has settled.
    """
    try:
        before = path.stat()
        if _stamp(before) != context.details(Stamps).root[path.name]:
            quiet = context.settings.quiet_seconds
            time.sleep(min(max(before.st_ctime + quiet - time.time(), 0), quiet))
            if str(path.resolve()) in _open_for_writing():
                return None
        data = read_file(path, MAX_FILE)
        return (data, _stamp(before)) if _stamp(path.stat()) == _stamp(before) else None
    except FileNotFoundError:
        return None
