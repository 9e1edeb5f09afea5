from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from console.kit.ui.columns import row_button
from console.kit.ui.screens import Screen
from splitter.engine.models import Server

COLUMNS = ["name", "status", "busy", "slots", "host", "heartbeat_at"]


@admin.register(Server)
class ServerScreen(Screen):
    list_display = COLUMNS
    list_filter = ["drained"]
    search_fields = ["name", "host"]
    fields = readonly_fields = [*COLUMNS, "started_at", "drained", "offers"]
    actions = None
    live = True
    button_permission = "engine.drain_server"
    when_empty = "No server has registered. Start one with the command: worker --server NAME"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Server]:
        return Server.objects.with_status()

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.live) and super().has_delete_permission(request, obj)

    @admin.display(description="State", ordering="live")
    def status(self, server: Server) -> str:
        return server.status.badge

    @admin.display(description="Busy slots", ordering="busy")
    def busy(self, server: Server) -> int:
        return server.busy

    @admin.display(description="Action")
    def button(self, server: Server) -> str:
        action = "enable" if server.drained else "drain"
        return row_button(action.capitalize(), reverse("drain_server", args=[server.pk]), action)
