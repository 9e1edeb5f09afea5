from collections import Counter

from django.contrib.auth.models import User
from django.urls import reverse

from console.kit.ui.dashboard_card import Card
from loyalty.models import Partner, PointBlock, Program, Transaction
from loyalty.views.outlook import BlockState, state

USABLE = (BlockState.IN_USE, BlockState.LOW)


def cards(user: User) -> list[Card]:
    if not user.has_perms(["loyalty.view_pointblock", "loyalty.view_transaction"]):
        return []
    blocks = list(PointBlock.objects.select_related("program", "partner").with_balance())
    if not blocks:
        return []
    figures: dict[str, object] = {
        "Points left": sum(each.remaining for each in blocks if state(each) in USABLE),
        "Pending": Transaction.objects.filter(status=Transaction.State.PENDING).count(),
        "Rejected": Transaction.objects.filter(status=Transaction.State.REJECTED).count(),
    }
    # A block that runs down is no problem while its owner has another to go on with.
    provided = {(each.program, each.partner) for each in blocks if state(each) == BlockState.IN_USE}
    short: Counter[tuple[Program, Partner | None]] = Counter()
    for each in blocks:
        if state(each) in (BlockState.LOW, BlockState.EMPTY):
            short[each.program, each.partner] += each.remaining
    problems = [
        f"{partner or 'The host'} has {left:,} points left to award in {program}."
        for (program, partner), left in short.items()
        if (program, partner) not in provided
    ]
    return [Card("Loyalty", reverse("admin:loyalty_pointblock_changelist"), figures, problems)]
