"""Users, groups and the audit log, in the console's look."""

import re
from collections.abc import Iterator
from typing import Any

import auditlog.admin  # noqa: F401 (registers the screen that this module replaces)
from auditlog.models import LogEntry
from django.contrib import admin
from django.contrib.auth import admin as auth
from django.contrib.auth.models import Group, Permission, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator, capfirst
from unfold import forms
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from console.kit.files.export import Export
from console.kit.models import Token
from console.kit.ui.screens import ReadOnlyScreen, Screen
from console.kit.wording import counted
from console.site import lockout
from console.site.sso.accounts import uses_sso
from splitter.engine.models import Chain, Job, Run

# The last is how auditlog writes a reverse relation.
NOTHING = re.compile(r"|None|null|\[\]|\{\}|\w+\.\w+\.None")
FROM_THE_PROVIDER = ["subject", "first_name", "last_name", "email", "group_list"]

admin.site.unregister([User, Group, LogEntry])


class UserForm(lockout.KeepsAnAdministrator, forms.UserChangeForm):
    pass


@admin.register(User)
class UserScreen(auth.UserAdmin[User], Screen):  # type: ignore[misc]
    form = UserForm
    add_form = forms.UserCreationForm
    change_password_form = forms.AdminPasswordChangeForm
    list_display = ["username", "email", "group_list", "logs_in_with", "is_active", "last_login"]
    list_filter = ["groups", "is_active"]
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Access", {"fields": ["is_active", "groups", "is_superuser"]}),
    ]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]
    sso_fieldsets = [
        (None, {"fields": ["username", "is_active"]}),
        ("Set by the provider at each login", {"fields": FROM_THE_PROVIDER}),
    ]
    filter_horizontal = []

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).select_related("identity").prefetch_related("groups")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.sso_fieldsets if uses_sso(obj) else super().get_fieldsets(request, obj)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        if uses_sso(obj):
            return FROM_THE_PROVIDER
        return []

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        field = db_field.formfield(widget=UnfoldAdminCheckboxSelectMultipleWidget)
        field.help_text = "Viewers look, operators run things, administrators configure."
        return field

    def get_deleted_objects(self, users: Any, request: HttpRequest) -> Any:
        """Leaves out the admin's own history. No screen shows it, and the audit log stays."""
        _, _, lacking, protected = super().get_deleted_objects(users, request)
        deleted = [*map(str, users), *self.effects_of_deleting(users)]
        tokens = Token.objects.filter(user__in=users).count()
        counts = {"users": len(users), "API tokens": tokens}
        chosen = User.objects.filter(pk__in=[each.pk for each in users])
        if request.user in users:
            protected = ["Your own account. Another administrator can delete it."]
        elif objection := lockout.objection_to(lambda: chosen.update(is_active=False)):
            protected = [objection]
        return deleted, counts, lacking, protected

    def effects_of_deleting(self, users: Any) -> Iterator[str]:
        if runs := Run.objects.filter(user__in=users).count():
            yield (
                f"{counted(runs, 'run')} will no longer say who started them, though the audit log "
                "will. Deactivating the user keeps that."
            )
        for model in (Job, Chain):
            theirs = model.objects.filter(run_as__in=[each.username for each in users])
            for routine in theirs.exclude(schedule=""):
                yield f"The schedule of {routine} runs as {routine.run_as}, and will not start."

    @admin.display(description="Groups")
    def group_list(self, user: User) -> str:
        return ", ".join(group.name for group in user.groups.all())

    @admin.display(ordering="identity__issuer")
    def logs_in_with(self, user: User) -> str:
        return "Single sign-on" if uses_sso(user) else "Password"

    def subject(self, user: User) -> str:
        return str(user.identity)


@admin.register(Group)
class GroupScreen(auth.GroupAdmin, Screen):
    form = lockout.KeepsAnAdministrator
    list_display = ["name"]

    def get_deleted_objects(self, groups: Any, request: HttpRequest) -> Any:
        """Leaves out the rows that join a group to its users and permissions."""
        _, _, lacking, protected = super().get_deleted_objects(groups, request)
        deleted = [*map(str, groups), *self.effects_of_deleting(groups)]
        chosen = Group.objects.filter(pk__in=[each.pk for each in groups])
        if objection := lockout.objection_to(chosen.delete):
            protected = [objection]
        return deleted, {"groups": len(groups)}, lacking, protected

    def effects_of_deleting(self, groups: Any) -> Iterator[str]:
        if members := User.objects.filter(groups__in=groups).distinct().count():
            yield f"{counted(members, 'user')} will lose its permissions."
        for job in Job.objects.filter(groups__overlap=[each.name for each in groups]):
            yield f"Its members will no longer be able to start the job {job}."

    def formfield_for_manytomany(self, db_field: Any, request: Any = None, **kwargs: Any) -> Any:
        permissions = Permission.objects.select_related("content_type")
        return db_field.formfield(
            queryset=permissions, widget=UnfoldAdminCheckboxSelectMultipleWidget
        )


@admin.register(LogEntry)
class AuditScreen(ReadOnlyScreen):
    list_display = ["timestamp", "who", "what", "subject", "summary"]
    list_filter = ["timestamp", ("content_type", admin.RelatedOnlyFieldListFilter), "actor"]
    list_select_related = ["actor", "content_type"]
    search_fields = ["object_repr", "changes", "changes_text", "actor__username"]
    fields = readonly_fields = ["timestamp", "who", "what", "subject", "details"]
    when_empty = "Nothing has been logged."

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        """An entry would call itself “Updated …”, whatever its action was."""
        entry = context["original"]
        context["subtitle"] = f"{self.what(entry)} – {self.subject(entry)}"
        return super().render_change_form(request, context, *args, **kwargs)

    def export(self, rows: QuerySet[Any]) -> Export:
        lines = (
            [entry.timestamp, self.who(entry), self.what(entry), self.subject(entry), *change]
            for entry in rows.iterator(2000)
            for change in _changes(entry) or [("", "", "")]
        )
        return Export(["when", "who", "action", "subject", "field", "before", "after"], lines)

    @admin.display(ordering="actor__username")
    def who(self, entry: LogEntry) -> str:
        origin = entry.additional_data or {}
        if entry.actor:
            return entry.actor.username
        if "command" in origin:
            return f"{origin['account']}, by the command {origin['command']}"
        return origin.get("user", "Loadsplitter")

    @admin.display(description="Action")
    def what(self, entry: LogEntry) -> str:
        if entry.action == LogEntry.Action.UPDATE and entry.changes_dict.keys() == {"password"}:
            return "Change the password"
        return entry.changes_text or capfirst(entry.get_action_display())

    @admin.display(ordering="object_repr")
    def subject(self, entry: LogEntry) -> str:
        kind, name = capfirst(entry.content_type.name), entry.object_repr
        return name if name == f"{kind} {entry.object_pk}" else f"{kind}: {name}"

    @admin.display(description="Before and after")
    def summary(self, entry: LogEntry) -> str:
        changes = (f"{name}: {before} → {after}" for name, before, after in _changes(entry))
        return Truncator("; ".join(changes)).chars(100)

    @admin.display(description="Before and after")
    def details(self, entry: LogEntry) -> str:
        pairs = format_html_join("", "<dt>{}</dt><dd>{} → {}</dd>", _changes(entry))
        return format_html('<dl class="ls-pairs">{}</dl>', pairs)


def _changes(entry: LogEntry) -> list[tuple[str, str, str]]:
    changes = []
    for name, change in entry.changes_dict.items():
        if isinstance(change, dict):
            names = ", ".join(change["objects"])
            change = ["None", names] if change["operation"] == "add" else [names, "None"]
        before, after = ("–" if NOTHING.fullmatch(str(each)) else each for each in change)
        # A password is concealed, and so looks the same before and after.
        if name == "password" or (name != "id" and before != after):
            changes.append((name, before, after))
    return changes
