"""The History Mass Sync agent: a round is a step, and a batch is a chunk."""

from dataclasses import asdict
from functools import lru_cache
from typing import Any

from django import forms

from console.kit.refusal import quote, suggest
from splitter.engine.component import Result, Selection
from splitter.engine.keys import Keys
from splitter.engine.models import Run, Step
from splitter.engine.request import Request
from splitter.history.index import choice
from splitter.history.models import (
    Enterprise,
    IndexException,
    SavedIndex,
    SyncCriteria,
)
from splitter.history.rules.batching import Sizes
from splitter.history.rules.scope import Scope
from splitter.history.runs import rounds
from splitter.history.runs.executor import Executor
from splitter.history.runs.order_component import OrderComponent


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

    def identity(self, request: Request, frozen: dict[str, Any]) -> None:
        """Two triggers may run at once, and stage each order once between them."""

    def title(self, request: Request, frozen: dict[str, Any]) -> str:
        return f"{self.label}: {frozen['criteria']}"

    def default_configuration(self, frozen: dict[str, Any]) -> str:
        return frozen.get("configuration") or ""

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
        number = previous.number + 1 if previous else 1
        return Selection(
            f"Round {number}",
            found.batches,
            {"last": found.last},
            chunk_size=sizes.batch,
            of=number + found.following(),
        )

    def process(self, step: Step, keys: Keys) -> Result:
        executor = self._executor(step, step.run.epoch)
        return executor.execute(keys) if self.atomic else executor.execute_apart(keys)

    def finish(self, run: Run) -> None:
        if IndexException.objects.filter(run=run).exists():
            run.note("The orders that failed are under Exceptions. The next trigger tries them.")

    @lru_cache(1)  # noqa: B019 (one instance, and a process works on one step at a time)
    def _executor(self, step: Step, epoch: int) -> Executor:
        return Executor(step.run, self.index(step.run))


def _why_idle(scope: Scope) -> str:
    if scope.enterprise in (codes := Enterprise.codes()):
        return "Nothing to do: no order is pending for these criteria."
    hint = suggest(scope.enterprise, codes) if codes else "Import history-orders first."
    return f"Nothing to do: no order has the enterprise {quote(scope.enterprise)}. {hint}"


def request_for(criteria: str, configuration: str = "") -> Request:
    return Request(Sync.name, configuration, {"criteria": criteria})
