from splitter.history.models.counts import OrderCount
from splitter.history.models.criteria import SyncCriteria
from splitter.history.models.indexing import Entry, IndexException, SavedIndex, Staged
from splitter.history.models.orders import ArchivedOrder, Enterprise, Heading, LiveOrder, Order

__all__ = [
    "ArchivedOrder",
    "Enterprise",
    "Entry",
    "Heading",
    "IndexException",
    "LiveOrder",
    "Order",
    "OrderCount",
    "SavedIndex",
    "Staged",
    "SyncCriteria",
]
