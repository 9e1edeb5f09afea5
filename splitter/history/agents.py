from django.db.models import Q, Value

from splitter.engine.agent_registry import agent, any_of, for_each
from splitter.engine.start import distribute_data
from splitter.history import counts
from splitter.history.index import choice
from splitter.history.models import Enterprise, OrderCount
from splitter.history.runs import rebuild


def _has_work(server: str) -> Q:
    return any_of(Enterprise.objects.filter(has_old_documents=True)) & Q(Value(bool(choice.url())))


@agent(every=60, cue=_has_work)
def update_old_documents(server: str) -> None:
    """Rebuilds what an earlier release has written to a search server, once for each enterprise."""
    if choice.url():
        for_each(Enterprise.objects.filter(has_old_documents=True), _start_rebuild)


def _start_rebuild(enterprise: Enterprise) -> None:
    distribute_data(rebuild.request_for(enterprise.code), key=f"old documents of {enterprise}")


def _has_new_counts(server: str) -> Q:
    return any_of(OrderCount.objects.filter(is_sum=False))


@agent(every=60, cue=_has_new_counts)
def add_up_counts(server: str) -> None:
    counts.add_up()
