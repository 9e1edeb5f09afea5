"""Reads and writes assignments a chunk at a time. Reporting mode writes only the changes."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from psycopg.sql import Literal

from console.kit import sql
from splitter.assignment.rules.decision import Seat, Seats

COLUMNS = {"id": "key", "name": "name", "locked": "locked::text"}

Changes = dict[int, tuple[Seats, Seats]]
"""For each record, its assignees before and after."""


@lru_cache(10_000)
def encode(seats: Seats) -> str:
    return json.dumps(seats, separators=(",", ":"))


@lru_cache(10_000)
def decode(text: str) -> Seats:
    return tuple(Seat(*each[:-1], rule_ids=tuple(each[-1])) for each in json.loads(text))  # type: ignore[misc]


@lru_cache(10_000)
def gained(before: Seats, after: Seats) -> tuple[int, ...]:
    former = {seat.person for seat in before}
    return tuple(seat.person for seat in after if seat.person not in former)


def column(field: str) -> str:
    """Writes SQL for a record's field as text, for a query that has parameters."""
    return COLUMNS.get(field, f"(attributes ->> {Literal(field).as_string()})".replace("%", "%%"))


def read_records(ids: Collection[int], fields: Sequence[str], lock: bool) -> list[tuple[Any, ...]]:
    """Reads the number, id, lock and fields of each of these records, as text."""
    columns = map(column, fields)
    return sql.fetch(
        f"""SELECT {", ".join(["id", "key", "locked", *columns])} FROM records_record
            WHERE {_among("id", ids)} ORDER BY id {"FOR NO KEY UPDATE" if lock else ""}""",
        [],
    )


def read_seats(ids: Collection[int]) -> dict[int, Seats]:
    seats: dict[int, Seats] = {}
    # Many records have the same few seats, so each is read once, with its records.
    for records, *values, rule_ids in sql.fetch(
        f"""SELECT array_agg(record_id), person_id, "primary", manual, score, rule, rule_ids
           FROM assignment_assignment WHERE {_among("record_id", ids)}
           GROUP BY 2, 3, 4, 5, 6, 7 ORDER BY 2"""
    ):
        alone = (Seat._make([*values, tuple(rule_ids)]),)
        shared = {record: seats[record] + alone for record in seats.keys() & records}
        seats |= dict.fromkeys(records, alone) | shared
    return seats


def read_changes(run: int, ids: Collection[int]) -> Changes:
    rows = sql.fetch(
        f"""SELECT array_agg(record_id), before, after FROM assignment_change
            WHERE run_id = %s AND {_among("record_id", ids)} GROUP BY 2, 3""",
        [run],
    )
    changes: Changes = {}
    for records, before, after in rows:
        changes |= dict.fromkeys(records, (decode(before), decode(after)))
    return changes


def _among(column: str, ids: Collection[int]) -> str:
    """Writes the condition for these records. Without gaps, their range is read in one go.

    With gaps the range is still given. A run that is new to the statistics seems to have one
    change, and each chunk would otherwise read all that it has made.
    """
    if not ids:
        return "false"
    first, last = min(ids), max(ids)
    within = f"{column} BETWEEN {first} AND {last}"
    if len(set(ids)) == last - first + 1:
        return within
    return f"{within} AND {column} = {sql.ANY_ID % sql.literal(sql.array(ids))}"


def lock_people(people: Iterable[int]) -> None:
    """Locks people.

    That comes after the records, and in id order, so that parallel chunks cannot deadlock.
    """
    sql.execute(
        "SELECT FROM assignment_person WHERE id = ANY(%s) ORDER BY id FOR NO KEY UPDATE",
        [list(people)],
    )


def read_loads(report: int | None = None) -> Counter[int]:
    """Reads the load of everyone who still exists. A report adds what it would change."""
    rows = sql.fetch(
        """SELECT person.id, coalesce(sum(amount), 0)::bigint FROM assignment_person person
           LEFT JOIN (SELECT person_id, amount FROM assignment_load UNION ALL
                      SELECT person_id, gained - lost FROM assignment_tally WHERE run_id = %s
                     ) AS amounts ON person_id = person.id
           GROUP BY 1""",
        [report],
    )
    return Counter(dict(rows))


def write_seats(seats: Mapping[int, Seats], occupied: Iterable[int]) -> None:
    """Writes the records' assignments.

    `occupied` are those of the records that have assignments now.
    """
    if records := list(occupied):
        sql.execute(f"DELETE FROM assignment_assignment WHERE {_among('record_id', records)}")
    sql.copy(
        'assignment_assignment (record_id, person_id, "primary", manual, score, rule, rule_ids)',
        (f"{record},{line}\n" for record in sorted(seats) for line in _seat_lines(seats[record])),
    )


def write_changes(run: int, changes: Changes, earlier: Changes) -> None:
    """Keeps one net change a record: from before the run, to now."""
    replaced = {record: earlier[record] for record in changes if record in earlier}
    if replaced:
        sql.execute(
            "DELETE FROM assignment_change WHERE run_id = %s AND record_id = ANY(%s)",
            [run, list(replaced)],
        )
    net = {**changes, **{record: (old[0], changes[record][1]) for record, old in replaced.items()}}
    sql.copy(
        "assignment_change (run_id, record_id, before, after, gained, lost)",
        (
            f"{run},{record},{_change_line(*pair)}\n"
            for record in sorted(net)
            if (pair := net[record])[0] != pair[1]
        ),
    )
    pairs = Counter(net.values())
    pairs.subtract(replaced.values())
    _tally(run, pairs)


def _tally(run: int, pairs: Counter[tuple[Seats, Seats]]) -> None:
    gains: Counter[int] = Counter()
    losses: Counter[int] = Counter()
    for (before, after), count in pairs.items():
        gains.update(dict.fromkeys(gained(before, after), count))
        losses.update(dict.fromkeys(gained(after, before), count))
    people = sorted(gains.keys() | losses.keys())
    # A chunk's last write, and in id order: these rows are shared with the run's other tasks.
    sql.execute(
        """INSERT INTO assignment_tally AS tally (run_id, person_id, gained, lost)
           SELECT %s, * FROM unnest(%s::bigint[], %s::bigint[], %s::bigint[])
           ON CONFLICT (run_id, person_id) DO UPDATE
           SET gained = tally.gained + excluded.gained, lost = tally.lost + excluded.lost""",
        [run, people, [gains[each] for each in people], [losses[each] for each in people]],
    )


@lru_cache(10_000)
def _seat_lines(seats: Seats) -> list[str]:
    return [sql.csv_line(seat) for seat in seats]


@lru_cache(10_000)
def _change_line(before: Seats, after: Seats) -> str:
    return sql.csv_line(
        [encode(before), encode(after), gained(before, after), gained(after, before)]
    )
