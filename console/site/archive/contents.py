"""Reads a backup's table of contents, and picks what is ours.

A backup may hold more: other people's functions in our schema and, if it was taken by release
0.1.0, everything else in the database.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from console.kit.refusal import Refusal
from console.site.archive import clients, ours

NAMED = ["TABLE", "VIEW", "MATERIALIZED VIEW", "SEQUENCE", "FUNCTION", "PROCEDURE"]
# These are ours if all that they depend on is.
ATTACHED = [
    *("TABLE DATA", "TABLE ATTACH", "MATERIALIZED VIEW DATA", "SEQUENCE SET", "SEQUENCE OWNED BY"),
    *("DEFAULT", "CONSTRAINT", "CHECK CONSTRAINT", "FK CONSTRAINT"),
    *("INDEX", "INDEX ATTACH", "STATISTICS", "TRIGGER", "RULE"),
]
# PostgreSQL 18 can dump the planner's figures. A restore gathers them anew.
KINDS = sorted([*NAMED, *ATTACHED, "SCHEMA", "STATISTICS DATA"], key=len, reverse=True)
ENTRY = re.compile(
    rf"^(\d+); \d+ \d+ (?:({'|'.join(KINDS)}) )?(.*)\n(?:;\s*depends on:(.*))?", re.MULTILINE
)


@dataclass(frozen=True)
class Entry:
    id: str
    kind: str
    """Empty for a kind that is never restored, such as an extension or a grant."""
    description: str
    """The schema, the name and the owner, with spaces between them and no quotes."""
    depends_on: frozenset[str]


@dataclass(frozen=True)
class Contents:
    schemas: set[str]
    """Where our tables were."""
    ids: list[str]
    """Our entries, in the order in which they can be restored."""


def read(file: Path) -> Contents:
    listing = clients.finish(clients.start("pg_restore", "--list", "--verbose", "--", str(file)))
    entries = [
        Entry(id, kind, description, frozenset(depends_on.split()))
        for id, kind, description, depends_on in ENTRY.findall(listing)
    ]
    tables = [each.description for each in entries if each.kind == "TABLE"]
    if not any(" engine_run " in table for table in tables):
        raise Refusal(f"{file} is not a backup of Loadsplitter.")
    of_a_model = re.compile(rf"(.+?) (?:{'|'.join(ours.model_tables())}|planning_facts_\d+) ")
    schemas = {match[1] for table in tables if (match := of_a_model.match(table))}
    return Contents(schemas, _our_ids(entries, schemas))


def _our_ids(entries: list[Entry], schemas: set[str]) -> list[str]:
    has_our_name = re.compile(rf"(?:{'|'.join(map(re.escape, schemas))}) {ours.names()}[ (]")
    picked = {
        each.id for each in entries if each.kind in NAMED and has_our_name.match(each.description)
    }
    objects = {each.id for each in entries if each.kind != "SCHEMA"}
    # An entry stands after those that it depends on.
    for entry in entries:
        needed = entry.depends_on & objects
        if entry.kind in ATTACHED and needed and needed <= picked:
            picked.add(entry.id)
    return [each.id for each in entries if each.id in picked]
