from collections.abc import Sequence

from console.kit import sql
from splitter.history import store
from splitter.history.index import choice
from splitter.history.models import IndexException, Order
from splitter.links.linkage import Linkage, query_of, register


@register
class Orders(Linkage):
    name = "history-orders"
    written = claimed = ("state",)
    removable = f"state <> '{Order.State.ARCHIVED}'"
    meant_to_go = f"state = '{Order.State.ARCHIVED}'"
    restores_edited = True
    when_gone = "An order whose rows are gone leaves history and the index, unless it is archived."

    @property
    def key(self) -> Sequence[str]:
        return ("enterprise", "id")

    def needs(self) -> list[str]:
        return [choice.OFFER] if choice.uses_server() else []

    def stored(self) -> str:
        return query_of(Order.objects.all(), "enterprise", "state", id="key")

    def remove(self, pks: str) -> int:
        # As an import does, so that no run indexes or archives them meanwhile.
        sql.lock(store.ORDERS_LOCK)
        chosen = sql.array(pk for (pk,) in sql.fetch(pks))
        ids = [
            pk
            for (pk,) in sql.fetch(f"SELECT id FROM history_liveorder WHERE id = ANY('{chosen}')")
        ]
        # The index first. If the commit then fails, the next sync removes the orders again.
        choice.connect(choice.uses_server()).remove(store.once_staged(ids))
        IndexException.objects.filter(order__in=ids).delete()
        sql.execute("DELETE FROM history_staged WHERE order_id = ANY(%s)", [ids])
        return sql.execute("DELETE FROM history_liveorder WHERE id = ANY(%s)", [ids])
