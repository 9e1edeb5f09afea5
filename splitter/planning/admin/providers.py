from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.http import urlencode

from console.kit.ui.columns import link, number
from console.kit.ui.screens import Screen
from splitter.planning import forms, storage
from splitter.planning.admin.model_screen import ModelScreen
from splitter.planning.models import AggregationLevel, Characteristic, Cube, Lock, Multiprovider


class ProviderScreen(ModelScreen):
    search_fields = ["name"]

    @admin.display(description="Facts")
    def facts(self, provider: Cube | Multiprovider) -> str:
        address = f"{reverse('pivot')}?{urlencode({'provider': provider.name})}"
        return link(address, "Pivot table")


@admin.register(Cube)
class CubeScreen(ProviderScreen):
    form = forms.CubeForm
    list_display = ["name", "real_time", "characteristics", "figures", "facts"]
    list_filter = ["real_time"]
    search_fields = ["name", "characteristics"]
    when_empty = "There are no cubes. Add one, then import its facts."

    def lock_for_editing(self, cube: Any) -> None:
        storage.guard([cube.pk])
        super().lock_for_editing(cube)

    def get_deleted_objects(self, cubes: Any, request: HttpRequest) -> Any:
        deleted, counts, lacking, protected = super().get_deleted_objects(cubes, request)
        locks = Lock.objects.on(*(cube.pk for cube in cubes))
        counts["facts"] = sum(storage.count(cube.shape) for cube in cubes)
        return deleted, counts, lacking, [*protected, *(f"The lock of {each}" for each in locks)]

    @admin.display(description="Key figures")
    def figures(self, cube: Cube) -> str:
        return ", ".join(cube.shape.decimals)


@admin.register(Multiprovider)
class MultiproviderScreen(ProviderScreen):
    form = forms.MultiproviderForm
    list_display = ["name", "cubes", "facts"]
    when_empty = "There are no multiproviders. Add one to plan across several cubes."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Multiprovider]:
        return super().get_queryset(request).prefetch_related("parts__cube")

    def cubes(self, multiprovider: Multiprovider) -> str:
        return ", ".join(multiprovider.cubes)


@admin.register(AggregationLevel)
class LevelScreen(ModelScreen):
    form = forms.LevelForm
    list_display = ["name", "provider", "characteristics"]
    list_filter = ["cube", "multiprovider"]
    list_select_related = ["cube", "multiprovider"]
    search_fields = ["name", "characteristics"]
    when_empty = "There are no aggregation levels. Add one on a cube, for functions to work on."


@admin.register(Characteristic)
class CharacteristicScreen(Screen):
    form = forms.CharacteristicForm
    list_display = ["name", "value_count"]
    search_fields = ["name"]
    ordering = ["name"]
    when_empty = "There are no characteristics. A cube creates those that it names."
    value_count = number("value_count", "Values")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Characteristic]:
        return super().get_queryset(request).annotate(value_count=Count("master_data"))

    def get_deleted_objects(self, rows: Any, request: HttpRequest) -> Any:
        names = [each.name for each in rows]
        users = Cube.objects.filter(characteristics__overlap=names)
        counts = {"values": sum(each.value_count for each in rows)}
        return names, counts, set(), [f"The cube {cube}" for cube in users]

    def values(self, characteristic: Characteristic) -> str:
        return ", ".join(characteristic.values)
