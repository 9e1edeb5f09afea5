from typing import Any

from splitter.engine.chunks import takeover
from splitter.engine.component import Component
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.history import store
from splitter.history.index import choice
from splitter.history.index.base import Index


class OrderComponent(Component):
    """Its keys are orders, and it keeps to the back end that its run started with."""

    unit = "orders"
    panel = "history/panel.html"

    def freeze(self, request: Request) -> dict[str, Any]:
        if request.take_over:
            raise takeover.Impossible("Start it again instead: a new run finds what is left.")
        return {**super().freeze(request), "search_server": choice.uses_server()}

    def identity(self, request: Request, frozen: dict[str, Any]) -> object:
        return self.parameters(request.parameters)

    def is_harmless_to_repeat(self, frozen: dict[str, Any]) -> bool:
        return True

    def needs(self, frozen: dict[str, Any]) -> list[str]:
        return [choice.OFFER] * frozen["search_server"]

    def offers(self) -> list[str]:
        return [choice.OFFER] * bool(choice.url())

    def index(self, run: Run) -> Index:
        return choice.connect(run.frozen["search_server"])

    def describe(self, step: Step, keys: list[Any]) -> dict[Any, str]:
        return store.ids_of(keys)
