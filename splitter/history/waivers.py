from django.db import transaction
from django.db.models import QuerySet

from console.kit.audit import log_action
from console.kit.refusal import some
from console.kit.wording import counted
from splitter.history.models import IndexException


@transaction.atomic
def set_waived(exceptions: QuerySet[IndexException], waived: bool) -> str:
    """Waives exceptions, or takes that back.

    A waived order stays in history. No sync tries it, and it holds up no archiving.
    """
    changing = exceptions.filter(waived=not waived)
    first, ids = changing.first(), list(changing.values_list("order__key", flat=True))
    count = changing.update(waived=waived)
    if first:
        log_action(first, "Waive" if waived else "Reopen", orders=("", some(ids, 100)))
    return f"{'Waived' if waived else 'Reopened'} {counted(count, 'exception')}."
