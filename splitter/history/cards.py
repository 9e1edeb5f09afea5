from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from console.kit.wording import counted
from splitter.history.models import IndexException, SavedIndex, SyncCriteria


def cards(user: User) -> list[Card]:
    """Makes the dashboard's card.

    It counts no orders: there may be millions, and the dashboard asks every two seconds.
    """
    if not user.has_perms(["history.view_synccriteria", "history.view_indexexception"]):
        return []
    if not (criteria := SyncCriteria.objects.count()):
        return []
    failed = IndexException.objects.filter(waived=False).count()
    figures: dict[str, object] = {
        "Criteria": criteria,
        "Indexes": SavedIndex.objects.count(),
        "Open exceptions": failed,
    }
    problems = [f"{counted(failed, 'history order')} could not be indexed."]
    screen = "indexexception" if failed else "synccriteria"
    url = reverse(f"admin:history_{screen}_changelist")
    return [Card("History Mass Sync", url, figures, problems if failed else [])]
