"""Assigns a set of records of one object type, in a fixed number of queries."""

from collections import defaultdict
from dataclasses import dataclass, replace

from django.utils import timezone

from splitter.assignment import store
from splitter.assignment.frozen import AssignmentSettings, AssignmentTarget
from splitter.assignment.rules.decision import Decision, Loads, Reason, Seats
from splitter.assignment.rules.scoring import Offer, Rulebook
from splitter.assignment.runs.outcomes import Outcomes
from splitter.engine.keys import Keys


@dataclass(slots=True)
class Case:
    record: int
    key: str
    current: Seats
    offers: list[Offer]


@dataclass
class Assigned:
    outcomes: Outcomes
    moves: int
    """How many records this very call changed. The run may have moved others earlier."""


class Assigner:
    def __init__(self, run_id: int, settings: AssignmentSettings, target: AssignmentTarget) -> None:
        self.run_id, self.reporting = run_id, settings.reporting
        zone = timezone.get_default_timezone()
        self.rulebook = Rulebook(target.rules, target.default_owner, settings.people, zone)
        self.names, self.caps = self.rulebook.names, self.rulebook.caps

    def assign(self, keys: Keys, ignore_load: bool = False) -> Assigned:
        cases, earlier, locked = self.read(keys)
        loads = Loads.without_limits(self.rulebook) if ignore_load else self._loads(cases)
        changes, outcomes = {}, defaultdict(list)
        for case in cases:
            seats, reason = self.decide(case, loads)
            if seats != case.current:
                changes[case.record] = (case.current, seats)
                if not ignore_load:
                    loads.move(case.current, seats)
            first = earlier[case.record][0] if case.record in earlier else case.current
            outcomes[_counters(seats != first, bool(seats), reason)].append(case.record)
        if changes:
            self._write(changes, earlier)
        return Assigned({**outcomes, ("locked",): locked}, len(changes))

    def decide(self, case: Case, loads: Loads) -> tuple[Seats, Reason | None]:
        return Decision(case.key, case.current, loads).make(
            case.offers, self.rulebook.default_owner
        )

    def read(self, keys: Keys) -> tuple[list[Case], dict[int, tuple[Seats, Seats]], list[int]]:
        """Reads the records to decide on, the run's earlier changes, and the locked records."""
        records = store.read_records(keys.literal, self.rulebook.fields, lock=not self.reporting)
        seats = store.read_seats(keys.literal)
        earlier = store.read_changes(self.run_id, keys.literal)
        if self.reporting:
            seats |= {record: after for record, (_, after) in earlier.items()}
        cases = [
            Case(row[0], row[1], seats.get(row[0], ()), self.rulebook.offers(row[3:]))
            for row in records
            if not row[2]
        ]
        for own in seats.values():
            for seat in own:
                self.names.setdefault(seat.person, "")  # Added since the run started.
        return cases, earlier, [row[0] for row in records if row[2]]

    def _loads(self, cases: list[Case]) -> Loads:
        """Locks whoever has a maximum and might get one of these records, then reads the loads."""
        if self.caps:
            offered = {id(each.scores): each.scores for case in cases for each in case.offers}
            wanted = {self.rulebook.default_owner}.union(*offered.values())
            if capped := self.caps.keys() & wanted:
                store.lock_people(capped)
        held = store.read_loads(self.run_id if self.reporting else None)
        deleted = dict.fromkeys(self.names.keys() - held.keys(), 0)
        return replace(Loads.without_limits(self.rulebook), caps=self.caps | deleted, held=held)

    def _write(
        self, changes: dict[int, tuple[Seats, Seats]], earlier: dict[int, tuple[Seats, Seats]]
    ) -> None:
        if not self.reporting:
            seats = {record: after for record, (_, after) in changes.items()}
            store.write_seats(seats, (record for record, (before, _) in changes.items() if before))
        store.write_changes(self.run_id, changes, earlier)


def _counters(changed: bool, assigned: bool, reason: Reason | None) -> tuple[str, ...]:
    """Names the counters under which a record with this outcome is counted."""
    names = ["changed" if changed else "unchanged", "assigned" if assigned else "unassigned"]
    if reason:
        names.append("to_default_owner" if assigned else f"unassigned_{reason}")
    return tuple(names)
