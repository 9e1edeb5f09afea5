from collections.abc import Iterable
from itertools import combinations, islice

from console.kit.refusal import Refusal
from splitter.engine.invariant_registry import holds
from splitter.history import counts, store
from splitter.history.index import choice
from splitter.history.models import SyncCriteria


def _not_in_the_index() -> Iterable[str]:
    try:
        with choice.reading() as index:
            return list(islice(index.lacking(store.indexed()), 100))
    except Refusal as refusal:
        return [f"Not checked. {refusal}"]


def _overlapping() -> Iterable[str]:
    pairs = combinations(SyncCriteria.objects.all(), 2)
    return [f"{one} and {other}" for one, other in pairs if one.scope.shared_months(other.scope)]


holds("The index holds every staged and archived order", _not_in_the_index)
holds("Coverage counts the orders that there are", counts.WRONG)
holds("No two sync criteria take the same orders", _overlapping)
holds(
    "No draft is staged or archived",
    "SELECT key FROM history_order WHERE draft AND state <> 'history'",
)
holds(
    "No order is both in history and in the archive",
    "SELECT key FROM history_liveorder JOIN history_archivedorder USING (key, enterprise)",
)
holds(
    "Whatever is staged is an order in history",
    """SELECT order_id FROM history_staged staged WHERE NOT EXISTS (
           SELECT FROM history_liveorder WHERE id = order_id AND version >= staged.version)""",
)
