"""Finds the keys whose rows differ from what was last read, with no help from the table."""

from collections.abc import Iterator
from dataclasses import dataclass

from console.kit import sql
from console.kit.sql import literal
from splitter.links import edits
from splitter.links.models import Change
from splitter.links.rules.cells import DOUBTS, LISTED, State
from splitter.links.sync.mirror import Mirror
from splitter.links.tables.linked_table import BUCKETS, MODULUS

A_HANDFUL = 5
A_FIFTH = 5
# A key whose parts do not cancel out has changed. It is there if the table gave any of them.
DIFFERENCES = """
    INSERT INTO link_changes
    SELECT key, min(place), count(place) > 0
    FROM (SELECT key, hash, place FROM link_found
          UNION ALL SELECT key, -hash, NULL FROM ({parts}) AS parts) AS both_sides
    GROUP BY key HAVING sum(hash) % {modulus} <> 0
"""


@dataclass
class Differences:
    """The keys themselves are in the temporary table `link_changes`."""

    count: int = 0
    gone: int = 0
    """How many rows are gone that we did not take out ourselves."""
    known: int = 0

    @property
    def is_suspicious(self) -> bool:
        """Whether so much is gone that the table may be half loaded."""
        return self.gone > A_HANDFUL and self.gone * A_FIFTH > self.known


def compare(mirror: Mirror) -> Differences:
    were_deletions, _ = Change.objects.filter(link=mirror.link_id, is_deletion=True).delete()
    if were_deletions and mirror.table.linkage.restores_deleted:
        edits.forget_deleted(mirror.link_id, mirror.table.stored)
    mirror.take_up_edits()
    # Asked first, so that a failover during the comparison is still news to the next.
    has_lost_track, found = mirror.has_lost_track, _differences(mirror)
    if has_lost_track:
        sql.execute(
            f"""UPDATE links_row SET is_in_doubt = true
                WHERE {mirror.of_link} AND key IN (SELECT key FROM link_changes)"""
        )
    mirror.remember_history()
    return found


def _differences(mirror: Mirror) -> Differences:
    table = mirror.table
    sql.execute(
        """SET LOCAL work_mem = '64MB'; SET LOCAL jit = off;
           DROP TABLE IF EXISTS pg_temp.link_changes, pg_temp.link_found;
           CREATE TEMPORARY TABLE link_changes (key text COLLATE "C", place bigint, is_there bool)
           ON COMMIT DROP"""
    )
    place = table.line if table.linkage.order else "0"
    if not sql.execute(f"{mirror.parts()} LIMIT 1"):
        # Everything is new, so no hash is needed yet.
        keys = f"SELECT {table.key_text} AS key, {place} AS place {table.rows()}"
        once = f"SELECT key, min(place), true FROM ({keys}) AS keys GROUP BY key"
        return Differences(table.copy(f"{once} ORDER BY key", "link_changes"))
    if not (buckets := _differing_buckets(mirror)):
        return Differences()
    bits = bytearray(BUCKETS // 8)
    for bucket in buckets:
        bits[bucket // 8] |= 1 << bucket % 8
    is_in_them = f"get_bit(decode({literal(bits.hex())}, 'hex'), {{}}) = 1"
    sql.execute(
        """CREATE TEMPORARY TABLE link_found (key text COLLATE "C", hash bigint, place bigint)
           ON COMMIT DROP"""
    )
    table.copy(
        f"""SELECT {table.key_text}, {table.hash}, {place} {table.rows()}
            AND {is_in_them.format(table.bucket)}""",
        "link_found",
    )
    sql.execute("ANALYZE link_found (key)")
    parts = mirror.parts(is_in_them.format("bucket"))
    found = Differences(sql.execute(DIFFERENCES.format(parts=parts, modulus=MODULUS)))
    _count_what_is_gone(mirror, found)
    return found


def unsettled(mirror: Mirror, only_chosen: bool = False) -> str:
    """Writes SQL for the keys that may fare better now, although their rows have not changed.

    A bad row may have lacked its service level, and an owner may have become known.
    """
    linkage, cells = mirror.table.linkage, f"SELECT key FROM links_cell WHERE {mirror.of_link}"
    bad = f"SELECT key FROM links_row WHERE {mirror.of_link} AND problem <> ''"
    # The value of a bad row cannot be taken, even if a user has chosen it.
    queries = [f"({cells} AND state = '{State.TO_TAKE}' EXCEPT {bad})"]
    if not only_chosen:
        taking = [each.field for each in mirror.table.written if each.is_mapped]
        states = ", ".join(f"'{state}'" for state in LISTED if state != State.REFUSED)
        fields = literal([*taking, *linkage.adopted])
        queries += [
            f"""{cells} AND state IN ({states}) AND field = ANY({fields}::text[])
                AND ours IS NOT DISTINCT FROM agreed AND reason <> ALL({literal(list(DOUBTS))})""",
            f"{bad} AND hash IS NOT NULL {'AND generation IS NULL' if linkage.is_final else ''}",
        ]
    return " UNION ".join(queries)


def add_unsettled(mirror: Mirror, only_chosen: bool) -> int:
    keys = unsettled(mirror, only_chosen)
    if not sql.execute(f"{keys} LIMIT 1"):
        return 0
    return sql.execute(
        f"""INSERT INTO link_changes SELECT key, 0, true
            FROM (({keys}) EXCEPT SELECT key FROM link_changes) AS more"""
    )


def allow_removal(mirror: Mirror, run_id: int) -> None:
    """Only the keys that have been counted as gone may be removed, whatever goes later."""
    sql.execute(
        f"""UPDATE links_row SET missed_by = {run_id} WHERE {mirror.of_link}
            AND key = ANY(ARRAY(SELECT key FROM link_changes WHERE NOT is_there))"""
    )


def changed_keys(size: int) -> Iterator[list[str]]:
    for rows in sql.batches("SELECT key FROM link_changes ORDER BY place, key", size=size):
        yield [key for (key,) in rows]


def _differing_buckets(mirror: Mirror) -> set[int]:
    table, sums = mirror.table, f"(sum(hash) % {MODULUS})::bigint"
    ours = sql.fetch(f"SELECT bucket, {sums} FROM ({mirror.parts()}) AS parts GROUP BY 1")
    rows = f"SELECT {table.bucket} AS bucket, {table.hash} AS hash {table.rows()}"
    with table.reading() as connection:
        theirs = connection.execute(f"SELECT bucket, {sums} FROM ({rows}) AS r GROUP BY 1")
        return {bucket for bucket, _ in set(theirs.fetchall()) ^ set(ours)}


def _count_what_is_gone(mirror: Mirror, found: Differences) -> None:
    linkage, gone = mirror.table.linkage, "SELECT key FROM link_changes WHERE NOT is_there"
    if linkage.is_final or not sql.execute(f"{gone} OFFSET {A_HANDFUL} LIMIT 1"):
        return
    taken = f"""SELECT key FROM links_row
                WHERE {mirror.of_link} AND hash IS NOT NULL AND generation IS NOT NULL"""
    expected = f"SELECT key FROM ({mirror.table.stored.query(only=linkage.meant_to_go)}) AS stored"
    ((found.gone, found.known),) = sql.fetch(
        f"""WITH known AS ({taken} EXCEPT {expected})
            SELECT (SELECT count(*) FROM (TABLE known INTERSECT {gone}) AS gone),
                   (SELECT count(*) FROM known)"""
    )
