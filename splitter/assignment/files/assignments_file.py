"""Saves a file of assignments."""

from console.kit import sql
from console.kit.files.table import BadRow
from splitter.imports.file_rows import FileRows, analyze

# Finds each line's record and person. It locks the records, in the order in which a run does.
FIND = """
    CREATE TEMPORARY TABLE import_seats ON COMMIT DROP AS
    SELECT line, record.id AS record_id, person.id AS person_id, r.primary, r.manual
    FROM import_rows r
    JOIN unnest(%s::text[], %s::bigint[]) AS type (name, id) ON type.name = r.object_type
    JOIN records_record record ON record.object_type_id = type.id AND record.key = r.id
    LEFT JOIN assignment_person person ON person.key = r.person
    ORDER BY record.id FOR NO KEY UPDATE OF record
"""
OBJECT_TYPES = """
    SELECT object_type, type.id FROM (SELECT DISTINCT object_type FROM import_rows) AS named
    JOIN records_objecttype type ON lower(name) = lower(object_type)
"""
# Lists the lines that have the same values as an earlier one, among those that meet a condition.
LATER_LINES = """
    r.line IN (SELECT line FROM import_seats JOIN (
        SELECT {values}, min(line) AS first FROM import_seats WHERE {condition}
        GROUP BY {values} HAVING count(*) > 1) AS repeated USING ({values})
    WHERE {condition} AND line > first)
"""
# Makes way for new primaries. It counts those that no other statement would count as updated.
DEMOTE = """
    WITH demoted AS (
        UPDATE assignment_assignment a SET "primary" = false FROM import_seats r
        WHERE r.primary AND a.primary AND a.record_id = r.record_id AND a.person_id <> r.person_id
        RETURNING a.record_id, a.person_id, a.manual)
    SELECT count(*) FROM demoted JOIN import_seats r USING (record_id, person_id)
    WHERE coalesce(r.manual, demoted.manual) = demoted.manual
"""
UPDATE = """
    UPDATE assignment_assignment a
    SET ("primary", manual, score, rule, rule_ids) = ({merged}, NULL, '', '{{}}')
    FROM (SELECT record_id, person_id, "primary" IS TRUE AS primary, manual IS TRUE AS manual
          FROM import_seats) AS excluded
    WHERE a.record_id = excluded.record_id AND a.person_id = excluded.person_id
      AND (a.primary, a.manual) <> ({merged})
"""
# For a file that names no primaries. With a score it is no choice by hand, so a run may choose
# another primary.
PROMOTE_THE_OLDEST = """
    UPDATE assignment_assignment SET "primary" = true, score = coalesce(score, 0)
    WHERE id IN (SELECT min(id) FROM assignment_assignment
                 WHERE record_id IN (SELECT record_id FROM import_seats)
                 GROUP BY record_id HAVING NOT bool_or("primary"))
"""
KEEP_THE_PRIMARIES = """
    UPDATE import_seats r SET "primary" = false FROM assignment_assignment a
    WHERE a.record_id = r.record_id AND a.primary
"""
WITH_GIVEN_PRIMARIES = """
    SELECT record_id, person_id, manual, "primary" IS TRUE AS primary, NULL::int AS score
    FROM import_seats
"""
WITH_FIRST_LINES_AS_PRIMARIES = """
    SELECT record_id, person_id, manual, is_first AS primary, CASE WHEN is_first THEN 0 END AS score
    FROM (SELECT *, "primary" IS NULL AND line = min(line) OVER (PARTITION BY record_id) AS is_first
          FROM import_seats) AS ranked
"""
# A statement of its own. Within the INSERT, a plan made for an empty table would read the growing
# table again for each row. The records are locked, so nobody else can add to them meanwhile.
LEAVE_THE_NEW = """
    DELETE FROM import_seats r USING assignment_assignment a
    WHERE a.record_id = r.record_id AND a.person_id = r.person_id
"""
INSERT = """
    INSERT INTO assignment_assignment
        (record_id, person_id, "primary", manual, score, rule, rule_ids)
    SELECT record_id, person_id, "primary", manual IS TRUE, score, '', '{{}}' FROM ({seats}) AS r
"""


def prepare(rows: FileRows) -> list[BadRow]:
    types = dict(sql.fetch(OBJECT_TYPES))
    sql.execute("DROP TABLE IF EXISTS pg_temp.import_seats")
    found = sql.execute(FIND, [list(types), list(types.values())])
    sql.execute("ANALYZE import_seats (record_id, person_id)")
    ((with_person, records),) = sql.fetch(
        "SELECT count(person_id), count(DISTINCT record_id) FROM import_seats"
    )
    bad = []
    if found < rows.count:
        no_record = "NOT EXISTS (SELECT FROM import_seats WHERE line = r.line)"
        bad += rows.where(no_record, "id", "is not a record of that object type")
    if with_person < rows.count:
        no_person = "NOT EXISTS (SELECT FROM assignment_person WHERE key = r.person)"
        bad += rows.where(no_person, "person", "is not a known person")
    if records < found:
        repeated = LATER_LINES.format(values="record_id, person_id", condition="true")
        bad += rows.where(repeated, "person", "is repeated")
        second_primary = LATER_LINES.format(values="record_id", condition='"primary"')
        bad += rows.where(second_primary, "id", "has two primaries")
    if bad:
        lines = sql.array(row.line for row in bad)
        sql.execute("DELETE FROM import_seats WHERE line = ANY(%s::int[])", [lines])
    return bad


def load(rows: FileRows) -> tuple[int, int]:
    updated = sql.fetch(DEMOTE)[0][0]
    updated += sql.execute(UPDATE.format(merged=rows.merged("a", "primary", "manual")))
    if not rows.has("primary"):
        sql.execute(PROMOTE_THE_OLDEST)
        sql.execute(KEEP_THE_PRIMARIES)
    sql.execute(LEAVE_THE_NEW)
    seats = WITH_GIVEN_PRIMARIES if rows.has("primary") else WITH_FIRST_LINES_AS_PRIMARIES
    created = sql.execute(INSERT.format(seats=seats))
    analyze("assignment_assignment", created)
    return created, updated
