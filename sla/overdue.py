"""Events that an import or a recomputation makes due at once: counted, or only recorded."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from console.kit.batches import batched
from console.kit.refusal import Refusal
from sla import store
from sla.rules.case import Case, Fired, Rule

MOST_RECORDED = 5_000_000
BATCH = 5000


@dataclass
class Overdue:
    rules: Mapping[int, Rule]
    now: datetime
    events: int = 0
    assignments: int = 0
    notifications: int = 0

    def count(self, case: Case) -> bool:
        """Adds an assignment's overdue events, and says whether it has any."""
        rule = self.rules[case.service_level_id]
        if not (counts := case.overdue(rule, self.now)):
            return False
        self.assignments += 1
        for type, count in counts.items():
            self.events += count
            if rule.steps[type].notify:
                self.notifications += count
        return True

    def record(self, cases: Iterable[Case]) -> None:
        """Fires the events of counted assignments without acting. The caller saves the cases."""
        if self.events > MOST_RECORDED:
            raise Refusal(
                f"More than {MOST_RECORDED:,} events are overdue, too many to record. Limit how "
                "often the late event repeats."
            )
        for events in batched(self._fire(cases), BATCH):
            store.record(events)

    def _fire(self, cases: Iterable[Case]) -> Iterator[Fired]:
        for case in cases:
            while due := case.due_by(self.now):
                yield case.fire(self.rules[case.service_level_id], acting=False, event=due[0])
