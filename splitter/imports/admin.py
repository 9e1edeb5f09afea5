from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from console.kit.ui.columns import number
from console.kit.ui.screens import Screen
from console.kit.ui.status import badge
from splitter.imports.models import Upload


@admin.register(Upload)
class UploadScreen(Screen):
    list_display = ["name", "kind", "status", "bytes", "user", "created_at"]
    list_filter = ["kind", "run__state"]
    search_fields = ["name"]
    actions = None
    add_page = "upload"
    when_empty = "No file has been uploaded. Add an import to load Excel or CSV data."
    bytes = number("size", "Bytes")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Upload]:
        return Upload.objects.select_related("run", "user").defer("run__frozen")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def page_of(self, upload: Upload) -> str:
        return (
            upload.run.get_absolute_url()
            if upload.run
            else reverse("map_columns", args=[upload.pk])
        )

    @admin.display(description="State", ordering="run__state")
    def status(self, upload: Upload) -> str:
        return upload.run.status.badge if upload.run else badge("Not started", "idle")
