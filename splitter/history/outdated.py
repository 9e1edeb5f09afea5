"""Orders that an import has changed, and that the index still holds as they were."""

from django.db.models import Count, F, QuerySet

from console.kit.refusal import quote, some
from console.kit.wording import counted
from splitter.history import store
from splitter.history.models import LiveOrder, SyncCriteria


def among(orders: QuerySet[LiveOrder]) -> QuerySet[LiveOrder]:
    return orders.filter(version__gt=1, staged__version__lt=F("version"))


def by_criteria() -> dict[SyncCriteria, int]:
    """Finds the criteria to trigger, each with its number of such orders."""
    outdated = among(LiveOrder.objects.all()).filter(~store.IS_WAIVED)
    counts = {
        criteria: among(store.within(criteria.scope)).filter(~store.IS_WAIVED, draft=False).count()
        for criteria in SyncCriteria.objects.all()
    }
    # Any trigger for its enterprise takes a new draft out of the index, so one is enough.
    drafts = outdated.filter(draft=True).values_list("enterprise").annotate(Count("pk"))
    for enterprise, count in drafts.order_by():
        if own := [each for each in counts if each.enterprise_code == enterprise]:
            counts[max(own, key=counts.__getitem__)] += count
    return {criteria: count for criteria, count in counts.items() if count}


def advice() -> list[str]:
    """Says, after an import, what it takes to bring the index up to date."""
    if not (total := among(LiveOrder.objects.all()).filter(~store.IS_WAIVED).count()):
        return []
    counts = by_criteria()
    sentences = [f"A sync is needed: search still has the old words of {counted(total, 'order')}."]
    if counts:
        sentences.append(f"Trigger {some([quote(each) for each in counts])}.")
    if uncovered := total - sum(counts.values()):
        sentences.append(f"No criteria take {uncovered:,} of them, so add some.")
    return [" ".join(sentences)]
