"""Assigns a set of records of one object type, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterator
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
    """Records that the rules cannot tell apart, and that have the same assignees."""

    offers: list[Offer]
    current: Seats
    before_the_run: Seats
    keys: dict[int, str]
    """Each record's number, with its id."""

    def singly(self) -> list["Case"]:
        return [
            Case(self.offers, self.current, self.before_the_run, {record: key})
            for record, key in self.keys.items()
        ]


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
        changes: store.Changes = {}
        outcomes: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for case, (seats, reason) in self.decisions(cases, loads):
            if seats != case.current:
                changes |= dict.fromkeys(case.keys, (case.current, seats))
                if not ignore_load:
                    loads.move(case.current, seats, len(case.keys))
            outcomes[_counters(seats != case.before_the_run, bool(seats), reason)] += case.keys
        if changes:
            self._write(changes, earlier)
        return Assigned({**outcomes, ("locked",): locked}, len(changes))

    def decisions(
        self, cases: list[Case], loads: Loads
    ) -> Iterator[tuple[Case, tuple[Seats, Reason | None]]]:
        """Decides whole cases where no load or lot plays a part, and then the others singly.

        The caller may change the loads between one decision and the next.
        """
        owner, singles = self.rulebook.default_owner, []
        for case in cases:
            decision = Decision("", case.current, loads)
            made = decision.make(case.offers, owner)
            if decision.is_general:
                yield case, made
            else:
                singles += case.singly()
        for case in sorted(singles, key=lambda each: min(each.keys)):
            (key,) = case.keys.values()
            yield case, Decision(key, case.current, loads).make(case.offers, owner)

    def read(self, keys: Keys) -> tuple[list[Case], store.Changes, list[int]]:
        """Reads the records to decide on, the run's earlier changes, and the locked records."""
        rows = store.read_records(keys.values, self.rulebook.fields, lock=not self.reporting)
        seats = store.read_seats(keys.values)
        earlier = store.read_changes(self.run_id, keys.values)
        if self.reporting:
            seats |= {record: after for record, (_, after) in earlier.items()}
        if not rows:
            return [], earlier, []
        records, ids, are_locked, *columns = zip(*rows, strict=True)
        offered = self.rulebook.offers_by_column(columns, len(rows))
        cases: dict[tuple[int, Seats, Seats | None], Case] = {}
        locked = []
        for record, key, is_locked, offers in zip(records, ids, are_locked, offered, strict=True):
            if is_locked:
                locked.append(record)
                continue
            current = seats.get(record, ())
            first = earlier[record][0] if record in earlier else None
            if (case := cases.get(likeness := (id(offers), current, first))) is None:
                case = Case(offers, current, current if first is None else first, {})
                cases[likeness] = case
            case.keys[record] = key
        for case in cases.values():
            for seat in case.current:
                self.names.setdefault(seat.person, "")  # Added since the run started.
        return list(cases.values()), earlier, locked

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

    def _write(self, changes: store.Changes, earlier: store.Changes) -> None:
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
