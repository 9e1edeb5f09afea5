"""Moves records away from people who have a maximum load, before any chunk asks for the room.

Chunks could not do it: a swap between two full people would span two commits, and between
them either a maximum would be broken or a record would have no owner. So it is done whole, as
the first step is planned. After it such loads only rise, so no later run finds room that this
one missed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from django.db.models import Exists, OuterRef, QuerySet

from splitter.assignment import store
from splitter.assignment.models import Assignment
from splitter.assignment.rules.decision import Loads, Seats
from splitter.assignment.runs.assigner import Assigner, Case
from splitter.engine.keys import Keys
from splitter.records.models import Record

BATCH = 5000
Report = Callable[[str, float], None]
Movers = dict[Assigner, list[int]]


def make_room(selections: dict[Assigner, QuerySet[Record]], report: Report) -> None:
    caps = next(iter(selections)).caps if selections else {}
    if not caps:
        return
    loads, selected = store.read_loads(), sum(each.count() for each in selections.values())
    tight = {
        person for person, cap in caps.items() if loads[person] and loads[person] + selected > cap
    }
    held = Assignment.objects.filter(record=OuterRef("pk"), person__in=tight, manual=False)
    movers: Movers = {}
    for assigner, records in selections.items():
        ids = list(records.filter(Exists(held)).order_by("pk").values_list("pk", flat=True))
        movers[assigner] = sorted(
            record
            for case, ideal in _ideals(assigner, ids, report)
            if tight.intersection(store.gained(ideal, case.current))
            or (ideal != case.current and any(each.rule.workload_weight for each in case.offers))
            for record in case.keys
        )
    # Both in every round: with one free place, moves alone would swap two records a round.
    while _swap(movers, report) + _improve(movers):
        pass


def _ideals(assigner: Assigner, ids: list[int], report: Report) -> Iterator[tuple[Case, Seats]]:
    """Yields each case, with the assignees that it would have if nobody were ever full."""
    for keys in Keys.cut(ids, BATCH):
        report("Making room with people who have a maximum load", 0)
        cases, loads = assigner.read(keys)[0], Loads.without_limits(assigner.rulebook)
        for case, (seats, _) in assigner.decisions(cases, loads):
            yield case, seats


def _improve(movers: Movers, ignore_load: bool = False) -> int:
    return sum(
        assigner.assign(keys, ignore_load).moves
        for assigner, ids in movers.items()
        for keys in Keys.cut(sorted(ids), BATCH)
    )


def _swap(movers: Movers, report: Report) -> int:
    """Finds circles of full people who each want a record of the next, and turns them."""
    wishes: dict[tuple[int, int], list[tuple[Assigner, int]]] = defaultdict(list)
    for assigner, ids in movers.items():
        for case, ideal in _ideals(assigner, ids, report):
            leaving = assigner.caps.keys() & store.gained(ideal, case.current)
            coming = assigner.caps.keys() & store.gained(case.current, ideal)
            if len(leaving) == len(coming) == 1:
                wishes[leaving.pop(), coming.pop()] += [(assigner, each) for each in case.keys]
    turning: Movers = defaultdict(list)
    while circle := _circle(wishes):
        for _ in range(min(len(wishes[link]) for link in circle)):
            for link in circle:
                assigner, record = wishes[link].pop()
                turning[assigner].append(record)
    return _improve(turning, ignore_load=True)


def _circle(wishes: dict[tuple[int, int], list[tuple[Assigner, int]]]) -> list[tuple[int, int]]:
    graph: TopologicalSorter[int] = TopologicalSorter()
    for (giver, taker), records in wishes.items():
        if records:
            graph.add(taker, giver)
    try:
        graph.prepare()
    except CycleError as error:
        return list(pairwise(error.args[1]))
    return []
