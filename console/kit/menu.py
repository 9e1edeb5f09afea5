"""The sidebar, as data. An app lists its entries in `menu.py`, as `GROUPS`."""

import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from console.kit.discovery import app_modules


@dataclass(frozen=True)
class Item:
    title: str
    icon: str
    url_name: str
    permission: str = ""
    order: int = 50
    also: tuple[str, ...] = ()
    """Patterns for the paths of further pages that belong to it."""

    @classmethod
    def of(
        cls, model: str, title: str, icon: str, order: int = 50, also: tuple[str, ...] = ()
    ) -> "Item":
        app, name = model.split(".")
        return cls(title, icon, f"admin:{app}_{name}_changelist", f"{app}.view_{name}", order, also)

    @cached_property
    def link(self) -> str:
        return reverse(self.url_name)

    def entry(self, request: HttpRequest) -> dict[str, Any]:
        link = self.link
        starts = ["/$" if link == "/" else re.escape(link), *self.also]
        here = any(re.match(each, request.path) for each in starts)
        return {"title": self.title, "icon": self.icon, "link": link, "active": here}


# The areas' own groups stand between these, in the order of INSTALLED_APPS.
GROUP_ORDER = {"Operate": -2, "Your data": -1, "System": 1}
ALWAYS_UNFOLDED = ("Operate", "Your data")


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    """Builds the sidebar. Beside those that always are, only the page's own group is unfolded."""
    groups: list[dict[str, Any]] = []
    for title, items in _groups().items():
        entries = [
            item.entry(request)
            for item in items
            if not item.permission or request.user.has_perm(item.permission)
        ]
        is_open = title in ALWAYS_UNFOLDED or any(entry["active"] for entry in entries)
        groups.append({"title": title, "items": entries, "open": is_open})
    return groups


def title_of(path: str) -> str:
    items = (item for group in _groups().values() for item in group)
    return next((item.title for item in items if item.link == path), "")


@cache
def _groups() -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = {}
    for module in app_modules("menu"):
        for title, items in getattr(module, "GROUPS", {}).items():
            groups[title] = sorted([*groups.get(title, []), *items], key=lambda item: item.order)
    return dict(sorted(groups.items(), key=lambda group: GROUP_ORDER.get(group[0], 0)))
