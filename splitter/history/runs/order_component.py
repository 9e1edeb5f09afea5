from collections.abc import Mapping
from typing import Any, TypeVar

from splitter.engine.chunks import takeover
from splitter.engine.component import Component, cleaned
from splitter.engine.models import Step
from splitter.engine.request import Request
from splitter.history import store
from splitter.history.frozen import OrderSettings
from splitter.history.index import choice
from splitter.history.index.base import Index

S = TypeVar("S", bound=OrderSettings)


class OrderComponent(Component[S]):
    """Its keys are orders."""

    unit = "orders"
    panel = "history/panel.html"

    def common_settings(self, request: Request) -> dict[str, Any]:
        """Gives the request's parameters, and the back end that is in use now."""
        if request.take_over:
            raise takeover.Impossible("Start it again instead: a new run finds what is left.")
        return {**cleaned(self.form, request.parameters), "search_server": choice.uses_server()}

    def describe(self, step: Step, keys: list[Any]) -> Mapping[Any, str]:
        return store.ids_of(keys)


def index_of(settings: OrderSettings) -> Index:
    return choice.connect(settings.search_server)
