"""getJobs: reads a round's orders by key, a buffer at a time, and cuts them into batches."""

from collections.abc import Iterator

from django.db.models import Exists, F, OuterRef, Q

from console.kit import sql
from splitter.engine.keys import Keys
from splitter.history import outdated, store
from splitter.history.index.base import Index
from splitter.history.models import LiveOrder, Staged
from splitter.history.rules import batching
from splitter.history.rules.scope import Scope


class Round:
    def __init__(self, scope: Scope, sizes: batching.Sizes, after: int) -> None:
        self.scope, self.sizes = scope, sizes
        self.last = after
        self.batches = batching.cut(self._read(), sizes.batch, _pack)

    def following(self, expected: int) -> int:
        """Says how many more rounds there will be.

        Counting reads all that is left, so it is done only when no more rounds are `expected`.
        """
        if sum(batch.size for batch in self.batches) < self.sizes.round:
            return 0
        if expected > 0:
            return expected
        later = store.pending(store.within(self.scope)).filter(pk__gt=self.last)
        return -(-later.count() // self.sizes.round)

    def _read(self) -> Iterator[tuple[str, list[int]]]:
        for _ in range(self.sizes.queries):
            buffer = self._buffer()
            yield from buffer
            self.last = max((keys[-1] for _, keys in buffer), default=self.last)
            if sum(len(keys) for _, keys in buffer) < self.sizes.buffer:
                return

    def _buffer(self) -> list[tuple[str, list[int]]]:
        # PostgreSQL does not carry the bound over a join, and would read past all earlier rounds.
        staged = Staged.objects.filter(
            order=OuterRef("pk"), version=OuterRef("version"), pk__gt=self.last
        )
        orders = store.within(self.scope).filter(
            ~Exists(staged), ~store.IS_WAIVED, draft=False, pk__gt=self.last
        )
        first = orders.order_by("pk").values_list("pk", "colony")[: self.sizes.buffer]
        query, parameters = first.query.sql_with_params()
        return sql.fetch(
            f"""SELECT colony, array_agg(id ORDER BY id) FROM ({query}) AS buffer (id, colony)
                GROUP BY colony""",
            parameters,
        )


def _pack(keys: list[int]) -> Keys:
    return Keys.joined(list(map(str, keys)))


def withdraw_outdated(index: Index, scope: Scope, index_name: str) -> None:
    """Removes what this sync will not overwrite: new drafts, and orders that change index."""
    changed = outdated.among(LiveOrder.objects.filter(enterprise=scope.enterprise)).annotate(
        index_name=F("staged__index_name")
    )
    moving = Q(Exists(store.within(scope).filter(pk=OuterRef("pk")))) & ~Q(index_name=index_name)
    leaving = changed.filter(Q(draft=True) | moving)
    if leaving.exists():
        store.hold_imports()
        index.remove(leaving)
        Staged.objects.filter(pk__in=leaving.values("pk")).delete()
