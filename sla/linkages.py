from collections.abc import Sequence
from datetime import datetime

from django.db.models import F, Q

from console.kit import sql
from sla import store
from sla.kinds import with_outcome
from sla.models import Assignment, Note
from sla.models.assignment import OPEN, WITHDRAWN
from sla.rules.case import Case
from splitter.links.linkage import Linkage, Taken, query_of, register


@register
class Tickets(Linkage):
    name = "sla-assignments"
    written = (
        *("assignee", "urgency", "deadline", "goal"),
        *("outcome", "resolved", "service_level", "start"),
    )
    derived = ("deadline",)
    claimed = ("outcome",)
    placeholders = {"urgency": "0"}
    # An import applies only what differs from what it gave before.
    neutral = {
        "assignee": "given_assignee",
        "resolved": "given_resolved",
        "deadline": "own_deadline",
    }
    removable = "outcome = 'open'"
    withdrawn = "outcome = 'withdrawn'"
    can_bring_back = restores_deleted = restores_edited = True
    when_gone = "An open ticket whose row is gone is withdrawn, and fires no event."

    def stored(self) -> str:
        paths = {"id": "key", "service_level": "service_level__name", "outcome": "result"}
        own = [name for name in self.written if name not in paths]
        return query_of(
            with_outcome(Assignment.objects.all()), *own, *self.neutral.values(), **paths
        )

    def make_way(self, field: str, taken: Sequence[Taken]) -> None:
        """The application has seen our value and replaced it, so its own is news to the import."""
        later = [each.pk for each in taken if not each.is_initial]
        if later and field in ("assignee", "resolved"):
            store.lock(later)
            ended = {"escalated": False} if field == "assignee" else {"reopened": None}
            Assignment.objects.filter(pk__in=later).update(**{f"given_{field}": F(field)}, **ended)

    def remove(self, pks: str) -> int:
        now, cases = store.now(), _locked(pks, OPEN)
        for case in cases:
            case.paused = case.paused or max([now, *case.pauses[-1:]])
        _save(cases, "Withdrawn, as its row is gone", withdrawn=now)
        return len(cases)

    def bring_back(self, pks: str) -> int:
        now, rules, cases = store.now(), store.rules(), _locked(pks, WITHDRAWN)
        # One that a person had paused before stays paused.
        ours = Assignment.objects.filter(pk__in=[c.id for c in cases], paused__gte=F("withdrawn"))
        paused_by_us = set(ours.values_list("pk", flat=True))
        for case in cases:
            if case.paused and case.id in paused_by_us:
                case.resume(rules[case.service_level_id], max(now, case.paused))
        _save(cases, "Brought back, as its row is there again", withdrawn=None)
        return len(cases)


def _locked(pks: str, condition: Q) -> list[Case]:
    cases = store.lock(pk for (pk,) in sql.fetch(pks))
    meeting = Assignment.objects.filter(condition, pk__in=[case.id for case in cases])
    chosen = set(meeting.values_list("pk", flat=True))
    return [case for case in cases if case.id in chosen]


def _save(cases: list[Case], note: str, withdrawn: datetime | None) -> None:
    store.update(cases)
    Assignment.objects.filter(pk__in=[case.id for case in cases]).update(withdrawn=withdrawn)
    Note.objects.bulk_create(
        Note(assignment_id=case.id, text=note, author="a link") for case in cases
    )
