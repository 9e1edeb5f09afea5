"""Who gets a record, given the rules' offers, its present assignees and people's loads."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from hashlib import blake2b
from typing import NamedTuple

from splitter.assignment.rules.scoring import Offer, Rule, Rulebook

DEFAULT_OWNER = "(default owner)"


class Filter(StrEnum):
    ALL = "all_above_minimum"
    AT_LEAST_BEST = "at_least_best"
    ONE_BEST = "one_best"
    ONE_RANDOM = "one_random"


class Reason(StrEnum):
    """Why no rule gave the record to anyone."""

    NO_RULE = "no_rule_passes"
    NO_CANDIDATE = "no_candidate_qualifies"
    AT_CAPACITY = "candidates_at_maximum_load"
    UNAVAILABLE = "candidates_inactive_or_away"


class Seat(NamedTuple):
    """One person's assignment to a record. A manual primary without a score was chosen by hand."""

    person: int
    primary: bool = False
    manual: bool = False
    score: int | None = None
    rule: str = ""
    rule_ids: tuple[int, ...] = ()


Seats = tuple[Seat, ...]


@dataclass
class Loads:
    """How many records people hold, and may hold. `names` breaks the last ties."""

    names: Mapping[int, str]
    caps: Mapping[int, int] = field(default_factory=dict)
    held: Counter[int] = field(default_factory=Counter)
    inactive: frozenset[int] = frozenset()
    """They may hold no record."""
    away: frozenset[int] = frozenset()
    """They may keep their records, but get no others."""

    @classmethod
    def without_limits(cls, rulebook: Rulebook) -> "Loads":
        """Gives the rulebook's people as if none held a record, or could ever be full."""
        return cls(rulebook.names, inactive=rulebook.inactive, away=rulebook.away)

    def move(self, before: Seats, after: Seats, records: int = 1) -> None:
        for seat in before:
            self.held[seat.person] -= records
        for seat in after:
            self.held[seat.person] += records


class Decision:
    """Its own outcome never changes a decision, which is why a repeated run changes nothing."""

    def __init__(self, record: str, current: Seats, loads: Loads) -> None:
        self.record, self.loads = record, loads
        self.current = {seat.person: seat for seat in current}
        self.is_general = True
        """Whether it has looked at no load and drawn no lot. It then holds for every record that
        has the same offers and assignees."""

    def make(self, offers: list[Offer], default_owner: int | None) -> tuple[Seats, Reason | None]:
        chosen: dict[int, Seat] = {}
        for offer in offers:
            people = self.pick(offer)
            if people and offer.rule.exclusive:
                chosen.clear()
            for person in people:
                chosen[person] = _add(chosen.get(person), person, offer.scores[person], offer.rule)
            if people and offer.rule.exclusive:
                break
        manual = [
            seat
            for seat in self.current.values()
            if seat.manual and seat.person not in self.loads.inactive
        ]
        reason = None if chosen or manual else self._why_nobody(offers)
        if reason and default_owner is not None and self.may_have(default_owner):
            chosen[default_owner] = Seat(default_owner, score=0, rule=DEFAULT_OWNER)
        return self._with_primary(chosen, manual), reason

    def pick(self, offer: Offer) -> list[int]:
        rule, scores = offer
        if rule.assignee_filter == Filter.ONE_RANDOM:
            people = self._holders(offer) or list(self._available(offer))
            return [self._draw(rule, people)] if people else []
        if rule.assignee_filter == Filter.ONE_BEST:
            # The assignee is exempt from workload, or records would wander with every run.
            holders = self._holders(offer) if rule.workload_weight else []
            return self._best(offer, holders or self._available(offer))
        people = list(self._available(offer))
        if rule.assignee_filter == Filter.AT_LEAST_BEST and not people:
            return self._best(offer, filter(self.may_have, scores))
        return people

    def _available(self, offer: Offer) -> Iterator[int]:
        """Yields who qualifies and may have the record, the best first."""
        rule, scores = offer
        for person, score in scores.items():
            if score < rule.minimum_score:
                return
            if self.may_have(person):
                yield person

    def _holders(self, offer: Offer) -> list[int]:
        """Finds those of the available who hold the record by this rule, without asking all."""
        rule, scores = offer
        candidates = [person for person in self.current if person in scores]
        qualified = [person for person in candidates if scores[person] >= rule.minimum_score]
        return [each for each in qualified if self._holds_by(rule, each) and self.may_have(each)]

    def _best(self, offer: Offer, available: Iterable[int]) -> list[int]:
        rule, scores = offer
        people: list[int] = []
        for person in available:
            if people and not rule.workload_weight and scores[person] < scores[people[0]]:
                break
            people.append(person)
        holders = [each for each in self.current if each in people and self._holds_by(rule, each)]
        people = holders or people
        if len(people) < 2:
            return people
        weight = rule.workload_weight
        held = self._held() if weight else Counter()
        standings = {
            person: (weight * held[person] - scores[person], person not in self.current)
            for person in people
        }
        return [self._first(standings)]

    def _first(self, standings: Mapping[int, tuple[float, int]]) -> int:
        """Finds who has the lowest standing. A tie goes to the lower load, then to the id."""
        lowest = min(standings.values())
        tied = [person for person, standing in standings.items() if standing == lowest]
        if len(tied) == 1:
            return tied[0]
        held, names = self._held(), self.loads.names
        return min(tied, key=lambda person: (held[person], names[person]))

    def _draw(self, rule: Rule, people: list[int]) -> int:
        if len(people) == 1:
            return people[0]
        self.is_general = False

        def lot(person: int) -> bytes:
            text = f"{rule.name}\0{self.record}\0{self.loads.names[person]}"
            return blake2b(text.encode(), digest_size=8).digest()

        return min(people, key=lot)

    def _held(self) -> Counter[int]:
        self.is_general = False
        return self.loads.held

    def _holds_by(self, rule: Rule, person: int) -> bool:
        seat = self.current[person]
        # An imported one names no rule.
        return seat.manual or rule.id in seat.rule_ids or not seat.rule

    def may_have(self, person: int) -> bool:
        if person in self.loads.inactive:
            return False
        if person in self.loads.away and person not in self.current:
            return False
        if (cap := self.loads.caps.get(person)) is None:
            return True
        if seat := self.current.get(person):
            # Their load already counts this record.
            return bool(seat.manual) or self._held()[person] <= cap
        return self._held()[person] < cap

    def _why_nobody(self, offers: list[Offer]) -> Reason:
        if not offers:
            return Reason.NO_RULE
        never_full = Decision(
            self.record, tuple(self.current.values()), replace(self.loads, caps={})
        )
        if any(map(never_full.pick, offers)):
            return Reason.AT_CAPACITY
        all_present = Decision(self.record, (), Loads(self.loads.names))
        return Reason.UNAVAILABLE if any(map(all_present.pick, offers)) else Reason.NO_CANDIDATE

    def _with_primary(self, chosen: dict[int, Seat], manual: list[Seat]) -> Seats:
        by_hand = [seat.person for seat in manual if seat.primary and seat.score is None]
        scores = {person: seat.score or 0 for person, seat in chosen.items()}
        scores = scores or {seat.person: 0 for seat in manual}
        seats = chosen | {
            seat.person: Seat(seat.person, by_hand == [seat.person], True) for seat in manual
        }
        if scores and not by_hand:
            best = self._first({each: (-scores[each], self._incumbency(each)) for each in scores})
            seats[best] = seats[best]._replace(primary=True, score=scores[best])
        return tuple(sorted(seats.values()))

    def _incumbency(self, person: int) -> int:
        seat = self.current.get(person)
        return 0 if seat and seat.primary else 1 if seat else 2


def _add(seat: Seat | None, person: int, score: int, rule: Rule) -> Seat:
    """Adds an assignee.

    Chosen by several rules, a person keeps the best score and the rule that gave it.
    """
    if seat is None:
        return Seat(person, False, False, score, rule.name, (rule.id,))
    seat = seat._replace(rule_ids=(*seat.rule_ids, rule.id))
    return seat._replace(score=score, rule=rule.name) if score > (seat.score or 0) else seat
