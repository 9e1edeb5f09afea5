from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.shortcuts import redirect
from django.urls import reverse

from console.kit.ui.columns import number
from console.kit.ui.screens import Screen
from console.kit.ui.status import badge
from splitter.imports import kind_registry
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

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        """A file that is yet to be imported has a page only for those who may import it."""
        upload = self.get_object(request, object_id) if self.has_view_permission(request) else None
        if upload and not upload.run:
            needed = ["imports.add_upload", kind_registry.find(upload.kind).import_permission]
            if not request.user.has_perms(needed):
                self.message_user(request, f"{upload.name} has not been imported yet.", "info")
                return redirect("admin:imports_upload_changelist")
        return super().change_view(request, object_id, *args, **kwargs)

    def page_of(self, upload: Upload) -> str:
        return (
            upload.run.get_absolute_url()
            if upload.run
            else reverse("map_columns", args=[upload.pk])
        )

    @admin.display(description="State", ordering="run__state")
    def status(self, upload: Upload) -> str:
        return upload.run.status.badge if upload.run else badge("Not started", "idle")
