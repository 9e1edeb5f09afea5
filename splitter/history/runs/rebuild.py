"""Writes an enterprise's staged and archived orders to their indexes again."""

from typing import Any

from django import forms

from splitter.engine.component import Result, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.history import store
from splitter.history.index.base import Unreachable
from splitter.history.models import Enterprise, Order, SavedIndex
from splitter.history.models.orders import MAX_CODE
from splitter.history.runs.order_component import OrderComponent


class EnterpriseParameters(forms.Form):
    enterprise = forms.CharField(
        max_length=MAX_CODE, help_text="Its code, spelled as in the import. Required."
    )


class Rebuild(OrderComponent):
    name = "rebuild_order_index"
    label = "Rebuild the order index"
    form = EnterpriseParameters
    chunk_size = 500

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        Enterprise.require(frozen["enterprise"])
        return frozen

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"{self.label} of {frozen['enterprise']}"

    def next_step(self, run: Run) -> Selection | None:
        if not run.steps.exists():
            orders = store.indexed().filter(enterprise=run.frozen["enterprise"])
            return Selection("Staged and archived orders", orders.values("pk"))
        for saved in SavedIndex.objects.all():
            self.index(run).publish(saved.name)
        return None

    def process(self, step: Step, keys: Keys) -> Result:
        store.hold_imports()
        orders, result = Order.objects.filter(store.Among(keys)), Result()
        for name in sorted(set(orders.values_list("index_name", flat=True)) - {""}):
            batch = store.Source(Order.objects.filter(index_name=name)).batch(keys)
            receipt = self.index(step.run).put(name, batch)
            if receipt.postponed:
                raise Unreachable(receipt.postponed)
            result += Result({"indexed": receipt.count}, receipt.refused)
        return result


def request_for(enterprise: str, configuration: str = "") -> Request:
    return Request(Rebuild.name, configuration, {"enterprise": enterprise})
