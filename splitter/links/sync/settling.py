"""A user settles conflicts, by choosing the table's value or ours."""

from collections.abc import Collection, Mapping

from django.db import transaction
from django.db.models import TextField
from django.db.models.expressions import RawSQL

from console.kit.audit import log_action
from console.kit.refusal import Refusal, some
from splitter.links.models import Change, Link, Row
from splitter.links.rules.cells import State
from splitter.links.sync import outcome

CHOICES = {"ours": State.DUE, "theirs": State.TO_TAKE}


@transaction.atomic
def settle(
    link: Link,
    choice: str,
    keys: Collection[str] = (),
    shown: str = "",
    seen: Mapping[str, str | None] | None = None,
) -> int:
    """Settles the conflicts of these keys, or all. The next sync then writes or takes the values.

    `seen` narrows them to the one that a page showed, and `shown` is the `fingerprint` of all.
    """
    link.lock(shared=True)
    chosen = outcome.conflicts(link.pk).filter(**seen or {}, **({"key__in": keys} if keys else {}))
    rows = Row.objects.filter(link=link, key__in=chosen.values("key")).order_by("key")
    names = list(rows.select_for_update().values_list("key", flat=True).iterator())
    if shown and shown != fingerprint(link):
        raise Refusal("The conflicts have changed since this page was shown. Look at them again.")
    if count := chosen.update(state=CHOICES[choice], reason=""):
        Change.objects.create(link=link, is_deletion=False)
        log_action(link, f"Settle conflicts with {choice}", keys=("", some(names, 100)))
    return count


def fingerprint(link: Link) -> str:
    row = "ROW(field, key, theirs, ours)::text"
    total = RawSQL(f"sum(hashtextextended({row}, 0))::text", [], TextField())
    return outcome.conflicts(link.pk).order_by().values_list(total, flat=True)[0] or "none"
