"""executeJob: indexes a batch, then stages the orders that the index has acknowledged."""

from functools import partial

from django.db import transaction

from console.kit import sql
from splitter.engine import context
from splitter.engine.chunks import claims
from splitter.engine.chunks.bad_rows import isolate
from splitter.engine.component import Result
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.history import store
from splitter.history.index.base import Index, Unreachable
from splitter.history.models import IndexException, Staged
from splitter.history.rules.scope import Scope

# A crash loses a batch only with its done mark, so its commit need not wait for the disk.
BEGIN = f"{store.HOLD_IMPORTS}, set_config('synchronous_commit', 'off', true)"


class Executor:
    def __init__(self, run: Run, index: Index) -> None:
        self.run, self.index, self.name = run, index, run.frozen["index"]
        # Asked again for each batch: an import may have changed an order since the round was read.
        self.pending = store.pending(store.within(Scope(**run.frozen["scope"])))
        self.source = store.Source(self.pending)
        self.postponed = ""

    def execute(self, keys: Keys) -> Result:
        """In the engine's transaction. The engine halves a batch that raises, down to one order."""
        sql.execute(BEGIN)
        if keys.size > 1:
            return self._listed(self._index_and_stage(self.source, keys))
        return self._isolated(self.source, keys)

    def execute_apart(self, keys: Keys) -> Result:
        """Commits by itself, so the result is read back: earlier tries may have done a part."""
        refused = IndexException.objects.filter(
            store.Among(keys, "order"), run=self.run, epoch=self.run.epoch
        )
        self.postponed = ""
        with transaction.atomic():
            claims.prove(context.current_attempt())
            store.hold_imports()
            self._isolated(store.Source(self.pending.exclude(pk__in=refused.values("order"))), keys)
        if self.postponed:
            raise Unreachable(self.postponed)
        staged = Staged.objects.filter(store.Among(keys), run_id=self.run.pk).count()
        return Result({"staged": staged}, dict(refused.values_list("order", "reason")))

    def _isolated(self, source: store.Source, keys: Keys) -> Result:
        work = partial(self._index_and_stage, source)
        return self._listed(isolate(keys, work, transaction.atomic, lambda: None))

    def _index_and_stage(self, source: store.Source, keys: Keys) -> Result:
        receipt = self.index.put(self.name, source.batch(keys))
        self.postponed = self.postponed or receipt.postponed
        return Result({"staged": store.stage(receipt, self.name, self.run)}, receipt.refused)

    def _listed(self, result: Result) -> Result:
        store.list_exceptions(result.failed, self.name, self.run)
        return result
