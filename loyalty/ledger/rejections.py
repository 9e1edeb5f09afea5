"""What can be done about transactions that have not been applied."""

from django.db import transaction
from django.db.models import QuerySet

from loyalty.ledger import store
from loyalty.models import Transaction

State = Transaction.State


@transaction.atomic
def reopen(chosen: QuerySet[Transaction]) -> int:
    return _locked(chosen.filter(status=State.REJECTED)).update(
        status=State.PENDING, reason="", step=None
    )


@transaction.atomic
def discard(chosen: QuerySet[Transaction]) -> int:
    """Frees their ids, so that corrected ones can be sent."""
    return _locked(chosen.exclude(status=State.PROCESSED)).delete()[0]


def _locked(chosen: QuerySet[Transaction]) -> QuerySet[Transaction]:
    members = store.lock_members(chosen.order_by().values_list("member", flat=True).distinct())
    return chosen.filter(member__in=list(members))
