"""executeJob: indexes a batch, then stages the orders that the index has acknowledged."""

from functools import partial

from django.db import transaction

from console.kit import sql
from console.kit.lookups import Among
from splitter.engine.component import Context, Result
from splitter.engine.keys import Keys
from splitter.history import store
from splitter.history.frozen import SyncSettings
from splitter.history.index.base import Unreachable
from splitter.history.models import IndexException, Staged
from splitter.history.runs.order_component import index_of

# A crash loses a batch only with its done mark, so its commit need not wait for the disk.
BEGIN = f"{store.HOLD_IMPORTS}, set_config('synchronous_commit', 'off', true)"


class Executor:
    def __init__(self, context: Context[SyncSettings]) -> None:
        self.context, self.run = context, context.run
        self.index, self.name = index_of(context.settings), context.settings.index
        # Asked again for each batch: an import may have changed an order since the round was read.
        self.pending = store.pending(store.within(context.settings.scope))
        self.source = store.Source(self.pending)
        self.postponed = ""

    def execute(self, keys: Keys) -> Result:
        """Works in the engine's transaction, which halves a batch that raises, down to an order."""
        sql.execute(BEGIN)
        if keys.size > 1:
            return self._listed(self._index_and_stage(self.source, keys))
        return self._isolated(self.source, keys)

    def execute_apart(self, keys: Keys) -> Result:
        """Commits by itself, so the result is read back: earlier tries may have done a part."""
        refused = IndexException.objects.filter(
            Among(keys.literal, "order"), run=self.run, epoch=self.run.epoch
        )
        self.postponed = ""
        with transaction.atomic():
            self.context.prove()
            store.hold_imports()
            self._isolated(store.Source(self.pending.exclude(pk__in=refused.values("order"))), keys)
        if self.postponed:
            raise Unreachable(self.postponed)
        staged = Staged.objects.filter(Among(keys.literal), run_id=self.run.pk).count()
        return Result({"staged": staged}, dict(refused.values_list("order", "reason")))

    def _isolated(self, source: store.Source, keys: Keys) -> Result:
        work = partial(self._index_and_stage, source)
        return self._listed(self.context.isolate(keys, work, transaction.atomic, to_the_end=True))

    def _index_and_stage(self, source: store.Source, keys: Keys) -> Result:
        receipt = self.index.put(self.name, source.batch(keys))
        self.postponed = self.postponed or receipt.postponed
        return Result({"staged": store.stage(receipt, self.name, self.run)}, receipt.refused)

    def _listed(self, result: Result) -> Result:
        store.list_exceptions(result.failed, self.name, self.run)
        return result
