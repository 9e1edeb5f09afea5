"""The History Mass Sync agent: a round is a step, and a batch is a chunk."""

from dataclasses import asdict
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver

from console.kit.refusal import quote, suggest
from splitter.engine import claims, progress
from splitter.engine.component import Result, Selection
from splitter.engine.isolation import isolate
from splitter.engine.keys import Keys
from splitter.engine.models import Configuration, Run, Step
from splitter.engine.request import Request
from splitter.engine.signals import run_started
from splitter.history import rounds, store
from splitter.history.batching import Sizes
from splitter.history.component import OrderComponent
from splitter.history.index import choice
from splitter.history.index.base import Unreachable
from splitter.history.models import (
    Enterprise,
    IndexException,
    LiveOrder,
    SavedIndex,
    Staged,
    SyncCriteria,
)
from splitter.history.scope import Scope


class SyncParameters(forms.Form):
    criteria = forms.CharField(max_length=100, help_text="The name of the sync criteria. Required.")


class Sync(OrderComponent):
    name = "history_mass_sync"
    label = "History Mass Sync"
    form = SyncParameters
    # Each trigger starts with the orders that failed before, and must get past them.
    has_failure_limit = False

    @property
    def atomic(self) -> bool:  # type: ignore[override]
        """A search server may take half a batch. That half is staged, and the rest retried."""
        return not choice.url()

    def freeze(self, request: Request) -> dict[str, Any]:
        frozen = super().freeze(request)
        criteria = SyncCriteria.find(frozen["criteria"])
        return {
            **frozen,
            "scope": asdict(criteria.scope),
            "sizes": asdict(criteria.sizes),
            "enterprise": criteria.enterprise_code,
            "index": criteria.save_index_name.lower(),
            "configuration": criteria.configuration and criteria.configuration.name,
        }

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"{self.label}: {frozen['criteria']}"

    def next_step(self, run: Run) -> Selection | None:
        scope, sizes = Scope(**run.frozen["scope"]), Sizes(**run.frozen["sizes"])
        index, name = self.index(run), run.frozen["index"]
        previous = run.steps.order_by("number").last()
        if previous:
            index.publish(name)
        rounds.withdraw_outdated(index, scope, name)
        # Past the last key, so an order that failed waits for the next trigger.
        found = rounds.Round(scope, sizes, previous.context["last"] if previous else 0)
        if not found.batches:
            if not previous:
                run.note(_why_idle(scope))
            return None
        SavedIndex.objects.bulk_create([SavedIndex(name)], ignore_conflicts=True)
        label = f"Round {previous.number + 1 if previous else 1}"
        return Selection(label, found.batches, {"last": found.last}, chunk_size=sizes.batch)

    def process(self, step: Step, keys: Keys) -> Result:
        batch = Batch(self, step.run)
        return batch.execute(keys) if self.atomic else batch.execute_apart(keys)

    def finish(self, run: Run) -> None:
        if IndexException.objects.filter(run=run).exists():
            run.note("The orders that failed are under Exceptions. The next trigger tries them.")


class Batch:
    """executeJob: indexes orders, then stages those that the index has acknowledged."""

    def __init__(self, sync: Sync, run: Run) -> None:
        self.run, self.index, self.name = run, sync.index(run), run.frozen["index"]
        # An import may have changed an order since the round was read.
        self.orders: QuerySet[LiveOrder] = store.pending(store.within(Scope(**run.frozen["scope"])))
        self.postponed = ""

    def execute(self, keys: Keys) -> Result:
        store.hold_imports()
        result = isolate(keys, self._index_and_stage, transaction.atomic, lambda: None)
        store.list_exceptions(result.failed, self.name, self.run)
        return result

    def execute_apart(self, keys: Keys) -> Result:
        """Commits by itself, so the result is read back: earlier tries may have done a part."""
        refused = IndexException.objects.filter(
            store.Among(keys, "order"), run=self.run, epoch=self.run.epoch
        )
        self.orders = self.orders.exclude(pk__in=refused.values("order"))
        with transaction.atomic():
            claims.prove(progress.current_attempt())
            self.execute(keys)
        if self.postponed:
            raise Unreachable(self.postponed)
        staged = Staged.objects.filter(store.Among(keys), run_id=self.run.pk).count()
        return Result({"staged": staged}, dict(refused.values_list("order", "reason")))

    def _index_and_stage(self, keys: Keys) -> Result:
        receipt = self.index.put(self.name, self.orders.filter(store.Among(keys)))
        self.postponed = self.postponed or receipt.postponed
        staged = store.stage(receipt.acknowledged, self.name, self.run)
        return Result({"staged": staged}, receipt.refused)


def _why_idle(scope: Scope) -> str:
    if scope.enterprise in (codes := Enterprise.codes()):
        return "Nothing to do: no order is pending for these criteria."
    hint = suggest(scope.enterprise, codes) if codes else "Import history-orders first."
    return f"Nothing to do: no order has the enterprise {quote(scope.enterprise)}. {hint}"


@receiver(run_started)
def use_criterias_configuration(run: Run, **_: Any) -> None:
    """Here, so that it holds for a job and the API too. A request's own configuration wins."""
    if run.component_name != Sync.name or run.request.configuration:
        return
    if name := run.frozen["configuration"]:
        run.layout_data = asdict(Configuration.objects.layout(name))
        run.save(update_fields=["layout_data"])


def request_for(criteria: str, configuration: str = "") -> Request:
    return Request(Sync.name, configuration, {"criteria": criteria})
