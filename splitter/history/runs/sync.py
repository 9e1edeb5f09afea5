"""The History Mass Sync agent: a round is a step, and a batch is a chunk."""

from django import forms

from console.kit.names import NameText
from console.kit.refusal import quote, suggest
from splitter.engine.component import Context, Group, Result, Selection, SelfCommitting
from splitter.engine.keys import Keys
from splitter.engine.models import Run
from splitter.engine.request import Request
from splitter.history.frozen import RoundStep, SyncSettings
from splitter.history.index import choice
from splitter.history.models import (
    Enterprise,
    IndexException,
    SavedIndex,
    SyncCriteria,
)
from splitter.history.rules.scope import Scope
from splitter.history.runs import rounds
from splitter.history.runs.executor import Executor
from splitter.history.runs.order_component import OrderComponent, index_of


class SyncParameters(forms.Form):
    criteria = NameText(max_length=100, help_text="The name of the sync criteria. Required.")


class Sync(OrderComponent[SyncSettings], SelfCommitting[SyncSettings]):
    name = "history_mass_sync"
    label = "History Mass Sync"
    group = Group.HISTORY
    summary = "Bring past orders into the order index."
    form = SyncParameters
    settings_type = SyncSettings
    # Each trigger starts with the orders that failed before, and must get past them.
    has_failure_limit = False

    @property
    def commits_by_itself(self) -> bool:
        """A search server may take half a batch. That half is staged, and the rest retried."""
        return bool(choice.url())

    def freeze(self, request: Request) -> SyncSettings:
        common = self.common_settings(request)
        criteria = SyncCriteria.find(common["criteria"])
        return SyncSettings(
            **common,
            scope=criteria.scope,
            sizes=criteria.sizes,
            enterprise=criteria.enterprise_code,
            index=criteria.save_index_name.lower(),
            configuration=criteria.configuration.name if criteria.configuration else None,
        )

    def next_step(self, context: Context[SyncSettings]) -> Selection | None:
        run, settings = context.run, context.settings
        scope, sizes, index, name = (
            settings.scope,
            settings.sizes,
            index_of(settings),
            settings.index,
        )
        previous = run.steps.order_by("number").last()
        if previous:
            index.publish(name)
        rounds.withdraw_outdated(index, scope, name)
        # Past the last key, so an order that failed waits for the next trigger.
        after = RoundStep.model_validate(previous.context).last if previous else 0
        found = rounds.Round(scope, sizes, after)
        if not found.batches:
            if not previous:
                run.note(_why_idle(scope))
            return None
        SavedIndex.objects.bulk_create([SavedIndex(name)], ignore_conflicts=True)
        number = previous.number + 1 if previous else 1
        return Selection(
            f"Round {number}",
            found.batches,
            RoundStep(last=found.last),
            chunk_size=sizes.batch,
            of=number + found.following(expected=previous.of - number if previous else 0),
        )

    def process(self, context: Context[SyncSettings], keys: Keys) -> Result:
        executor = context.state(Executor)
        return executor.execute_apart(keys) if self.commits_by_itself else executor.execute(keys)

    def finish(self, run: Run) -> None:
        if IndexException.objects.filter(run=run).exists():
            run.note("The orders that failed are under Exceptions. The next trigger tries them.")


def _why_idle(scope: Scope) -> str:
    if scope.enterprise in (codes := Enterprise.codes()):
        return "Nothing to do: no order is pending for these criteria."
    hint = suggest(scope.enterprise, codes) if codes else "Import history-orders first."
    return f"Nothing to do: no order has the enterprise {quote(scope.enterprise)}. {hint}"


def request_for(criteria: str, configuration: str = "") -> Request:
    return Request(Sync.name, configuration, {"criteria": criteria})
