"""Saves a file of people, and exports them."""

from datetime import tzinfo

from auditlog.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import QuerySet
from django.db.models.signals import pre_save
from psycopg.sql import Literal
from psycopg.types.json import Jsonb

from console.kit import sql
from console.kit.files.export import Export
from console.kit.files.table import BadRow
from console.kit.files.text import fold
from console.kit.refusal import Refusal, quote
from splitter.assignment.models import Criterion, Person
from splitter.assignment.models.people import PRESENCE
from splitter.imports.file_rows import FileRows, analyze

PLAIN = ["name", "max_load", "active", "away_from", "away_to"]
FIELDS = [*PLAIN, "skills"]
TAKEN_HEADINGS = {fold(name) for name in ["id", *PLAIN]}
SKILL = " (skill)"

# Finds the people who are new or differ, with their new values and what the audit log is to say.
COMPARE = """
    CREATE TEMPORARY TABLE import_people AS
    SELECT coalesce(stored_id, nextval('assignment_person_id_seq')) AS id, *
    FROM (SELECT r.id AS key, stored.id AS stored_id, {changes} AS changes, new.*
          FROM import_rows r LEFT JOIN assignment_person stored ON stored.key = r.id,
               LATERAL (SELECT {values} OFFSET 0) AS new ({fields})
          ORDER BY line) AS compared
    WHERE changes <> '{{}}'
"""
CREATE = f"""
    INSERT INTO assignment_person (id, key, {", ".join(FIELDS)})
    SELECT id, key, {", ".join(FIELDS)} FROM import_people WHERE stored_id IS NULL
"""
UPDATE = f"""
    UPDATE assignment_person person SET {", ".join(f"{name} = new.{name}" for name in FIELDS)}
    FROM import_people new WHERE person.id = new.stored_id
"""
# People are configuration, so each gets an entry in the audit log, as if saved from a form.
LOG = """
    INSERT INTO auditlog_logentry (
        content_type_id, object_pk, object_id, object_repr, action, changes, changes_text,
        timestamp, actor_id, actor_email, remote_addr, additional_data)
    SELECT %(type)s, id, id, key, CASE WHEN stored_id IS NULL THEN %(create)s ELSE %(update)s END,
           changes, '', now(), %(actor)s, %(email)s, %(address)s, %(origin)s
    FROM import_people
"""


def prepare(rows: FileRows, zone: tzinfo) -> list[BadRow]:
    _require_tested_skills(rows)
    sql.lock("import people")
    sql.execute(
        """SELECT count(*) FROM (
               SELECT FROM assignment_person WHERE key IN (SELECT id FROM import_rows)
               ORDER BY id FOR NO KEY UPDATE) AS locked"""
    )
    not_whole = "max_load <> trunc(max_load) OR max_load NOT BETWEEN 0 AND 2147483647"
    bad = rows.where(not_whole, "max_load", "is not a whole number of records")
    if rows.has("away_from") or rows.has("away_to"):
        new = _new_values(rows, zone)
        backwards = f"""(SELECT {new["away_to"]} < {new["away_from"]} FROM (SELECT) AS one
                         LEFT JOIN assignment_person stored ON stored.key = r.id)"""
        field = "away_to" if rows.has("away_to") else "away_from"
        bad += rows.where(backwards, field, "would end the absence before it begins")
    return bad


def load(rows: FileRows, zone: tzinfo) -> tuple[int, int]:
    values = [*_new_values(rows, zone).values(), _new_skills(rows)]
    changes = ", ".join(
        f"""'{name}', CASE WHEN new.{name} IS DISTINCT FROM stored.{name} THEN
            ARRAY[coalesce(stored.{name}::text, 'None'), coalesce(new.{name}::text, 'None')] END"""
        for name in FIELDS
    )
    sql.execute(
        COMPARE.format(
            values=", ".join(values),
            changes=f"jsonb_strip_nulls(jsonb_build_object({changes}))",
            fields=", ".join(FIELDS),
        )
    )
    sql.execute("ANALYZE import_people (stored_id)")
    updated, created = sql.execute(UPDATE), sql.execute(CREATE)
    sql.execute(LOG, _audit_values())
    sql.execute("DROP TABLE import_people")
    analyze("assignment_person", created)
    return created, updated


def export_people(people: QuerySet[Person]) -> Export:
    headings = dict(sorted({fold(name): name for each in people for name in each.skills}.items()))
    rows = []
    for each in people:
        skills = {fold(name): text for name, text in each.skills.items()}
        own = [getattr(each, name) for name in PLAIN]
        rows.append([each.key, *own, *map(skills.get, headings)])
    return Export(["id", *PLAIN, *map(_heading_of, headings.values())], rows)


def _require_tested_skills(rows: FileRows) -> None:
    """Refuses a column that fills a field while a rule goes by the skill of the same name."""
    given = {fold(_skill_under(each.heading)) for each in rows.others.values()}
    for skill, rule in Criterion.objects.exclude(skill="").values_list("skill", "rule__name"):
        field = PRESENCE.get(fold(skill))
        if field and rows.has(field) and fold(skill) not in given:
            raise Refusal(
                f"The rule {quote(rule)} tests the skill {quote(skill)}, but the column {field} "
                f"fills the person's field of that name. Head the column {quote(skill + SKILL)}, "
                "or remove that criterion: every rule heeds the field by itself.",
                field,
            )


def _heading_of(skill: str) -> str:
    """Keeps a skill that is named like a field, such as `active`, apart from it in a file."""
    return skill + SKILL if fold(skill) in TAKEN_HEADINGS else skill


def _skill_under(heading: str) -> str:
    bare = heading.removesuffix(SKILL)
    return bare if fold(bare) in TAKEN_HEADINGS else heading


def _new_values(rows: FileRows, zone: tzinfo) -> dict[str, str]:
    """Writes SQL for each plain field. What the file has no column for stays as it is."""

    def day(text: str) -> str:
        place = Literal(str(zone)).as_string()
        return f"(({sql.moment(text, place)}) AT TIME ZONE {place})::date"

    cell = {name: f"r.{name}" if rows.has(name) else f"stored.{name}" for name in PLAIN}
    return {
        "name": f"coalesce({cell['name']}, '')",
        "max_load": f"{cell['max_load']}::int",
        "active": f"coalesce({cell['active']}, true)",
        **{
            name: day(cell[name]) if rows.has(name) else cell[name]
            for name in ("away_from", "away_to")
        },
    }


def _new_skills(rows: FileRows) -> str:
    """Writes SQL for the skills. One that a person has keeps its spelling, and empty clears it."""
    known = sql.fetch("SELECT DISTINCT jsonb_object_keys(skills) FROM assignment_person")
    names = []
    for column in rows.others.values():
        skill = _skill_under(column.heading)
        spellings = [Literal(name).as_string() for (name,) in known if fold(name) == fold(skill)]
        held = [f"CASE WHEN stored.skills ? {name} THEN {name} END" for name in spellings]
        names.append(f"coalesce({', '.join([*held, Literal(skill).as_string()])})")
    cells = ", ".join(f"r.{name}" for name in rows.others)
    given = f"jsonb_object(ARRAY[{', '.join(names)}]::text[], ARRAY[{cells}]::text[])"
    return f"jsonb_strip_nulls(coalesce(stored.skills, '{{}}') || {given})"


def _audit_values() -> dict[str, object]:
    # The audit log fills in who is acting through this signal.
    entry = LogEntry()
    pre_save.send(LogEntry, instance=entry)
    return {
        "type": ContentType.objects.get_for_model(Person).pk,
        "create": LogEntry.Action.CREATE,
        "update": LogEntry.Action.UPDATE,
        "actor": entry.actor_id,
        "email": entry.actor_email,
        "address": entry.remote_addr,
        "origin": entry.additional_data and Jsonb(entry.additional_data),
    }
