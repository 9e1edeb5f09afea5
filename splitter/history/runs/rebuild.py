"""Writes an enterprise's staged and archived orders to their indexes again."""

from django import forms

from console.kit.lookups import Among
from console.kit.names import NameText
from splitter.engine.component import Context, Group, Result, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.engine.states import RunState
from splitter.history import store
from splitter.history.frozen import OrderSettings
from splitter.history.index.base import Unreachable
from splitter.history.models import Enterprise, Order, SavedIndex
from splitter.history.models.orders import MAX_CODE
from splitter.history.runs.order_component import OrderComponent, index_of


class EnterpriseParameters(forms.Form):
    enterprise = NameText(
        max_length=MAX_CODE, help_text="Its code, spelled as in the import. Required."
    )


class Rebuild(OrderComponent[OrderSettings]):
    name = "rebuild_order_index"
    label = "Rebuild the order index"
    group = Group.HISTORY
    summary = "Fill the search index again from the stored orders."
    form = EnterpriseParameters
    settings_type = OrderSettings
    chunk_size = 500

    def freeze(self, request: Request) -> OrderSettings:
        settings = OrderSettings(**self.common_settings(request))
        Enterprise.require(settings.enterprise)
        return settings

    def next_step(self, context: Context[OrderSettings]) -> Selection | None:
        if not context.run.steps.exists():
            orders = store.indexed().filter(enterprise=context.settings.enterprise)
            return Selection("Staged and archived orders", orders.values("pk"))
        for saved in SavedIndex.objects.all():
            index_of(context.settings).publish(saved.name)
        return None

    def process(self, context: Context[OrderSettings], keys: Keys) -> Result:
        store.hold_imports()
        orders, result = Order.objects.filter(Among(keys.literal)), Result()
        for name in sorted(set(orders.values_list("index_name", flat=True)) - {""}):
            batch = store.Source(Order.objects.filter(index_name=name)).batch(keys)
            receipt = index_of(context.settings).put(name, batch)
            if receipt.postponed:
                raise Unreachable(receipt.postponed)
            result += Result({"indexed": receipt.count}, receipt.refused)
        return result

    def finish(self, run: Run) -> None:
        settings = OrderSettings.of(run)
        if run.state == RunState.SUCCEEDED and settings.search_server:
            Enterprise.objects.filter(code=settings.enterprise).update(has_old_documents=False)


def request_for(enterprise: str, configuration: str = "") -> Request:
    return Request(Rebuild.name, configuration, {"enterprise": enterprise})
