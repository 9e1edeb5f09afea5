"""Takes the rows of some keys in, as they are now, in the caller's transaction."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db import IntegrityError

from console.kit import sql
from console.kit.sql import literal
from splitter.engine.component import Result, Retry
from splitter.engine.keys import Keys
from splitter.links import edits
from splitter.links.models import Change, Standing
from splitter.links.sync.landing import Landing
from splitter.links.sync.mirror import Known, Mirror
from splitter.links.sync.reading_back import ReadBack
from splitter.links.tables.keys import any_of, keys_of
from splitter.links.tables.linked_table import MODULUS

GONE = "Its row is gone."
STAYS = "What was taken in stays as it is."
# A bad row's cells stay as they were, so its own hash makes up the difference.
REMEMBER = """
    INSERT INTO links_row AS known (link_id, key, bucket, hash, generation, problem)
    SELECT {link}, key, min(bucket),
           ((sum(hash) + {modulus} - coalesce((problems -> key ->> 1)::numeric, sum({cells}))
                                     % {modulus}) % {modulus}),
           CASE WHEN NOT problems ? key THEN {generation} END, coalesce(problems -> key ->> 0, '')
    FROM link_rows, (SELECT {problems}::jsonb) AS given (problems)
    WHERE {which} GROUP BY key, problems ORDER BY key
"""
AGAIN = """
    ON CONFLICT (link_id, key) DO UPDATE
    SET hash = excluded.hash, bucket = excluded.bucket, problem = excluded.problem,
        generation = coalesce(excluded.generation, known.generation), missed_by = NULL,
        is_withdrawn = known.is_withdrawn AND excluded.generation IS NULL,
        is_in_doubt = known.is_in_doubt AND excluded.generation IS NULL
"""


@dataclass
class Intake:
    created: int = 0
    updated: int = 0
    removed: int = 0
    bad: dict[str, str] = field(default_factory=dict)
    listed: dict[str, str] = field(default_factory=dict)
    """The keys whose rows have changed or gone, although what they brought is final."""
    notes: list[str] = field(default_factory=list)

    @property
    def result(self) -> Result:
        counters = {"created": self.created, "updated": self.updated, "removed": self.removed}
        return Result(counters, failed=self.bad, skipped=self.listed)


def take_in(mirror: Mirror, keys: Keys, run_id: int | None = None) -> Intake:
    """Of the keys that have no rows, it removes those that this run has counted as gone."""
    known, intake = mirror.lock(keys), Intake()
    landing = Landing(mirror.table, keys)
    if landing.count:
        with (
            _telling_other_links(mirror, keys, intake),
            _noticing_deletions(mirror, known, intake) as anew,
        ):
            _load(mirror, keys, landing, known | anew, intake)
    missed = {key for key, row in known.items() if run_id and row.missed_by == run_id}
    if gone := missed and missed - landing.keys():
        _remove(mirror, {key: known[key] for key in gone}, intake)
    return intake


@contextmanager
def _noticing_deletions(
    mirror: Mirror, known: dict[str, Known], intake: Intake
) -> Iterator[dict[str, Known]]:
    """Gives the keys whose stored rows have gone since the comparison, as never taken in.

    A row that is made anew would pass for the former one, and its lack of an owner be written back.
    """
    table = mirror.table
    watched = list(known) if table.written and table.linkage.restores_deleted else []
    before = table.stored.read([], keys_of(watched))
    if deleted := [key for key in watched if key not in before]:
        mirror.forget_cells(keys_of(deleted))
    yield {key: known[key]._replace(generation=None) for key in deleted}
    if intake.created and table.stored.read([], keys_of(list(before))) != before:
        raise Retry("A linked row was deleted here while it was being taken in.")


@contextmanager
def _telling_other_links(mirror: Mirror, keys: Keys, intake: Intake) -> Iterator[None]:
    """Keeps a row that is made anew from passing for the former one with the kind's other links."""
    linkage, stored = mirror.table.linkage, mirror.table.stored
    links = edits.taking_in(linkage.name).exclude(pk=mirror.link_id)
    others = list(links) if linkage.restores_deleted else []
    before = set(stored.read([], keys).values()) if others else set()
    yield
    if others and intake.created:
        added = set(stored.read([], keys).values()) - before
        edits.forget_made_anew(others, linkage, [pk for (pk,) in added])


def _load(
    mirror: Mirror, keys: Keys, landing: Landing, known: dict[str, Known], intake: Intake
) -> None:
    table, kind = mirror.table, mirror.table.kind
    kind.notes = intake.notes
    rows = landing.as_import()
    read_back = [ReadBack(mirror, each, landing, known) for each in table.written]
    for each in read_back:
        each.before_checking(keys)
    landing.check(rows)
    for key, problem in landing.bad.items():
        if table.linkage.is_final and key in known and known[key].generation is not None:
            intake.listed[key] = f"{problem} {STAYS}"
        else:
            intake.bad[key] = problem
    _remember(mirror, landing, known, intake.bad | intake.listed)
    if not rows.count:
        return
    if back := _withdrawn(mirror, landing, known):
        intake.updated = table.linkage.bring_back(table.stored.pks(keys_of(back)))
    for each in read_back:
        each.before_loading(landing.bad)
    intake.created, updated = kind.load(rows)
    for each in read_back:
        each.after_loading()
    if table.written and _count_first_read(mirror, landing, known) > intake.created:
        # A row that was stored before may have values to write back, and no trigger says so.
        Change.objects.create(link_id=mirror.link_id, is_deletion=False)
    # One row may have changed in several of these ways, and is then counted too often.
    intake.updated += updated + sum(each.changed for each in read_back)
    intake.updated = min(intake.updated, max(rows.count - intake.created, 0))


def _count_first_read(mirror: Mirror, landing: Landing, known: dict[str, Known]) -> int:
    """Counts the good keys that the link had not taken in as it is now defined."""
    if not known:
        return landing.count - len(landing.bad)
    good = landing.keys().difference(landing.bad)
    return sum(key not in known or known[key].generation != mirror.generation for key in good)


def _withdrawn(mirror: Mirror, landing: Landing, known: dict[str, Known]) -> list[str]:
    """Finds the good rows that this link, or another, has withdrawn."""
    table = mirror.table
    if not table.linkage.can_bring_back:
        return []
    good = landing.keys().difference(landing.bad)
    found = {key for key in good & known.keys() if known[key].is_withdrawn}
    new = keys_of([key for key in good if key not in known or known[key].generation is None])
    found.update(table.stored.read([], new, table.linkage.withdrawn))
    if new and (others := _alike(mirror)):
        moved = sql.fetch(
            f"""DELETE FROM links_row WHERE link_id = ANY('{sql.array(others)}')
                AND key = {any_of(new)} AND hash IS NULL RETURNING key"""
        )
        found.update(key for (key,) in moved)
    return list(found)


def _remember(
    mirror: Mirror, landing: Landing, known: dict[str, Known], problems: dict[str, str]
) -> None:
    in_cells = dict.fromkeys(problems, 0)
    for each in mirror.table.written if problems else []:
        for key, cell in mirror.cells(each.field, keys_of(list(problems))).items():
            in_cells[key] += cell.theirs.hash

    def statement(which: str) -> str:
        return REMEMBER.format(
            link=mirror.link_id,
            modulus=MODULUS,
            cells=" + ".join(["0", *(f"hash_{n}" for n in range(len(mirror.table.written)))]),
            generation=mirror.generation,
            problems=literal(json.dumps({key: [problems[key], in_cells[key]] for key in problems})),
            which=which,
        )

    is_known = f"key = {any_of(keys_of(list(known)))}"
    if known:
        sql.execute(statement(is_known) + AGAIN)
    try:
        sql.execute(statement(f"NOT {is_known}"))
    except IntegrityError as error:
        # A new key has no lock yet, so what we have read of it may be older than what they have.
        raise Retry("Another sync of the link has just taken in the same rows.") from error


def _remove(mirror: Mirror, gone: dict[str, Known], intake: Intake) -> None:
    table, linkage = mirror.table, mirror.table.linkage
    brought = {key for key, row in gone.items() if row.generation is not None}
    ours = keys_of(list(brought - _held_by_other_links(mirror, keys_of(list(brought)))))
    affected = list(table.stored.read([], ours, linkage.removable))
    if affected:
        intake.removed = linkage.remove(table.stored.pks(keys_of(affected)))
    kept = []
    if linkage.can_bring_back or linkage.is_final:
        kept = [*{*affected, *(key for key, row in gone.items() if row.is_withdrawn)}]
    problem = f"{GONE} {STAYS}" if linkage.is_final else ""
    if problem:
        intake.listed |= dict.fromkeys(affected, problem)
    mirror.forget_cells(keys_of(list(gone)))
    sql.execute(
        f"""DELETE FROM links_row
            WHERE {mirror.of_link} AND key = {any_of(keys_of(list(gone.keys() - set(kept))))};
            UPDATE links_row
            SET hash = NULL, generation = 0, is_withdrawn = true, problem = {literal(problem)}
            WHERE {mirror.of_link} AND key = {any_of(keys_of(kept))}"""
    )


def _held_by_other_links(mirror: Mirror, keys: Keys) -> set[str]:
    """Finds the rows that have only moved to another linked table."""
    if not (others := _alike(mirror)):
        return set()
    found = sql.fetch(
        f"""SELECT key FROM links_row WHERE link_id = ANY('{sql.array(others)}')
            AND key = {any_of(keys)} AND hash IS NOT NULL"""
    )
    return {key for (key,) in found}


def _alike(mirror: Mirror) -> list[int]:
    """Finds the other links whose keys mean the same stored rows."""
    alike = Standing.objects.filter(key_fields=mirror.table.key_fields).exclude(pk=mirror.link_id)
    return list(alike.values_list("pk", flat=True))
