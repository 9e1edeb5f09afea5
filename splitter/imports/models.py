from io import BytesIO
from typing import IO

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.db.models.functions import Now

from console.kit.files.text import MEGABYTE
from console.kit.refusal import Refusal
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from splitter.imports.options import Options


class Upload(models.Model):
    """A file, kept in PostgreSQL because workers share no disk with the web process."""

    kind = models.CharField(max_length=50)
    name = models.CharField("file", max_length=255)
    size = models.BigIntegerField("bytes", default=0)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, verbose_name="uploaded by"
    )
    created_at = models.DateTimeField("uploaded", db_default=Now())
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")

    class Meta:
        verbose_name = "import"
        ordering = ["-pk"]
        default_permissions = ["view", "add"]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def store(self, file: IO[bytes]) -> None:
        self.save()
        while content := file.read(MEGABYTE):
            UploadPart.objects.create(upload=self, content=content)
            self.size += len(content)
        self.save(update_fields=["size"])

    @transaction.atomic
    def start(self, options: Options, user: User, key: str) -> Run:
        wanted = Request("import", parameters={"upload": self.pk, "options": options.dump()})
        self.run = run = distribute_data(wanted, user, key)
        self.save(update_fields=["run"])
        return run

    def read(self) -> bytes:
        parts = self.parts.order_by("pk").values_list("content", flat=True)
        # Joining the parts would hold the file twice.
        whole = BytesIO()
        whole.writelines(parts.iterator(chunk_size=8))
        data = whole.getvalue()
        if len(data) != self.size:
            raise Refusal(f"{self.name} is no longer stored. Upload it again.")
        return data


class UploadPart(models.Model):
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="parts")
    content = models.BinaryField()

    class Meta:
        default_permissions = []

    def __str__(self) -> str:
        return f"Part of {self.upload}"


class LastChoices(models.Model):
    """The options with which a file of these headings was last imported."""

    kind = models.CharField(max_length=50)
    headings = models.CharField(max_length=64, help_text="Their digest.")
    options = models.JSONField()
    used_at = models.DateTimeField(db_default=Now())

    class Meta:
        default_permissions = []
        constraints = [models.UniqueConstraint(fields=["kind", "headings"], name="chosen_once")]

    def __str__(self) -> str:
        return f"Choices for {self.kind}"


class SeenFile(models.Model):
    """A file that a folder's import has dealt with. Never purged, so none is imported twice."""

    folder = models.CharField(max_length=100)
    kind = models.CharField(max_length=50)
    name = models.TextField()
    stamp = models.TextField(help_text="Its size and time, which spare reading it again.")
    digest = models.CharField(max_length=64, db_index=True)

    class Meta:
        ordering = ["pk"]
        default_permissions = []

    def __str__(self) -> str:
        return self.name
