import re
from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.urls import reverse

from console.kit.models import Channel, Notification, Token
from console.kit.ui.columns import link, number, row_button, status
from console.kit.ui.screens import ReadOnlyScreen


@admin.register(Notification)
class NotificationScreen(ReadOnlyScreen):
    list_display = ["created_at", "status", "headline", "body"]
    list_display_links = None
    list_filter = ["level", "created_at"]
    search_fields = ["subject", "body"]
    live = True
    status = status("Level", "level")
    when_empty = "Nothing has gone wrong. Runs that end badly and lost servers appear here."

    def get_search_fields(self, request: HttpRequest) -> list[str]:
        """Searches the ids only for what may be part of one, as spelling them all takes long."""
        may_be_an_id = re.search("[0-9a-fA-F]{8}", request.GET.get("q", ""))
        return [*self.search_fields, "uuid"] if may_be_an_id else self.search_fields

    @admin.display(description="Subject", ordering="subject")
    def headline(self, notification: Notification) -> str:
        if not notification.path:
            return notification.subject
        return link(notification.path, notification)


@admin.register(Channel)
class ChannelScreen(ReadOnlyScreen):
    list_display = ["name", "status", "waiting", "sent_at", "failures", "error"]
    list_filter = ["offered"]
    search_fields = ["name"]
    ordering = ["name"]
    actions = None
    live = True
    button_permission = "kit.test_channel"
    when_empty = (
        "No server has a channel. Set LOADSPLITTER_CHANNEL_<NAME> to an Apprise URL, such as "
        "mailto://… or slack://…, and restart the workers."
    )
    waiting = number("waiting", "Waiting")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Channel]:
        return Channel.objects.annotate(waiting=Count("deliveries"))

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("kit.delete_channel")

    def get_deleted_objects(self, channels: Any, request: HttpRequest) -> Any:
        unsent = {"unsent messages": sum(each.waiting for each in channels)}
        return [str(each) for each in channels], unsent, set(), []

    @admin.display(description="State", ordering="failures")
    def status(self, channel: Channel) -> str:
        return channel.badge

    @admin.display(description="Action")
    def button(self, channel: Channel) -> str:
        return row_button("Send a test", reverse("test_channel", args=[channel.pk]))


@admin.register(Token)
class TokenScreen(ReadOnlyScreen):
    list_display = ["name", "user", "prefix", "created_at", "used_at", "revoked"]
    list_display_links = None
    list_filter = ["revoked"]
    list_select_related = ["user"]
    search_fields = ["name", "user__username"]
    button_permission = "kit.view_token"
    list_before_template = "kit/token_help.html"
    add_page = "new_token"
    when_empty = "There are no tokens. Add one to use the API or the metrics."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return Token.objects.visible_to(request.user).select_related("user")

    def has_add_permission(self, request: HttpRequest) -> bool:
        """Lets whoever may see their tokens make one. A token can do no more than its user."""
        return self.has_view_permission(request)

    def page_of(self, token: Token) -> str:
        return reverse("admin:kit_token_changelist")

    @admin.display(description="Action")
    def button(self, token: Token) -> str:
        return (
            "" if token.revoked else row_button("Revoke", reverse("revoke_token", args=[token.pk]))
        )
