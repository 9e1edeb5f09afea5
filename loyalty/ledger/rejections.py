"""What can be done about transactions that have not been applied."""

from django.db import transaction
from django.db.models import QuerySet

from loyalty.ledger import intake, store
from loyalty.models import Member, Transaction

State = Transaction.State


@transaction.atomic
def reopen(chosen: QuerySet[Transaction]) -> int:
    return _locked(chosen.filter(status=State.REJECTED)).update(status=State.PENDING, reason="")


@transaction.atomic
def discard(chosen: QuerySet[Transaction]) -> int:
    """Frees their ids, so that corrected ones can be sent.

    A member whom nothing else has named goes with them.
    """
    intake.lock_out_senders()
    chosen = _locked(chosen.exclude(status=State.PROCESSED))
    members = list(chosen.order_by().values_list("member", flat=True).distinct())
    count = chosen.delete()[0]
    Member.objects.filter(pk__in=members, registered=False, transactions=None).delete()
    return count


def _locked(chosen: QuerySet[Transaction]) -> QuerySet[Transaction]:
    members = store.lock_members(chosen.order_by().values_list("member", flat=True).distinct())
    return chosen.filter(member__in=list(members))
