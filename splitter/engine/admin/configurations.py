from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from unfold.admin import TabularInline

from console.kit.ui.pages import page
from console.kit.ui.screens import Inline, Screen
from splitter.engine.models import Configuration, Server, ServerConfiguration
from splitter.engine.rules.split import Layout, Place, preview

PreviewForm = forms.modelform_factory(
    Configuration, fields=["threshold", "minimum_batch_size", "every_server"]
)
PlaceForm = forms.modelform_factory(ServerConfiguration, fields=["priority", "server", "tasks"])
ROWS = forms.IntegerField(min_value=0, max_value=10**15)
MOST_SHOWN = 40


class ServerInline(Inline, TabularInline):
    model = ServerConfiguration
    fields = ["priority", "server", "tasks"]
    verbose_name = "server"
    verbose_name_plural = "Server configuration"
    hide_title = True


@admin.register(Configuration)
class ConfigurationScreen(Screen):
    list_display = ["name", "id", "is_default", "threshold", "minimum_batch_size", "server_list"]
    list_filter = ["is_default", "every_server"]
    search_fields = ["name", "servers__server"]
    fields = ["id", "name", "threshold", "minimum_batch_size", "every_server", "is_default"]
    readonly_fields = ["id"]
    inlines = [ServerInline]
    change_form_outer_after_template = "engine/split_preview.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Configuration]:
        return super().get_queryset(request).prefetch_related("servers")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        shipped = obj is not None and obj.name == Configuration.SHIPPED
        return not shipped and super().has_delete_permission(request, obj)

    @admin.display(description="Servers and tasks")
    def server_list(self, configuration: Configuration) -> str:
        listed = [f"{each.server} × {each.tasks}" for each in configuration.servers.all()]
        if configuration.every_server:
            listed.append("every server")
        return ", ".join(listed)

    def get_urls(self) -> list[URLPattern]:
        view = page("engine.view_configuration")(_preview)
        return [path("preview/", view, name="split_preview"), *super().get_urls()]


def _preview(request: HttpRequest) -> HttpResponse:
    """Splits the rows by what the form holds now, saved or not."""
    try:
        rows = ROWS.clean(request.POST.get("rows"))
        plan = preview(rows, _typed_layout(request.POST), Server.objects.candidates())
    except forms.ValidationError as error:
        plan = {"tasks": [], "notes": error.messages}
    plan["more"] = max(len(plan["tasks"]) - MOST_SHOWN, 0)
    plan["shown"] = plan["tasks"][:MOST_SHOWN]
    return TemplateResponse(request, "engine/split_result.html", plan)


def _typed_layout(data: QueryDict) -> Layout:
    if "threshold" not in data:  # A viewer's page has no fields.
        return Configuration.objects.layout(str(data.get("saved", "")))
    form = PreviewForm(data)
    prefixes = [
        name.removesuffix("-server") for name in data if name.endswith("-server") and data[name]
    ]
    rows = [PlaceForm(data, prefix=each) for each in prefixes if f"{each}-DELETE" not in data]
    everything: list[forms.BaseForm] = [form, *rows]
    for each in everything:
        if each.errors:
            name, errors = next(iter(each.errors.items()))
            raise forms.ValidationError(f"{each[name].label}: {errors[0]}")
    servers = sorted((row.instance for row in rows), key=lambda each: (each.priority, each.server))
    places = [Place(each.server, each.tasks) for each in servers]
    return Layout(str(data.get("name", "")), places=places, **form.cleaned_data)
