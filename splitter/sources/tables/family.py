"""A table, and the tables whose rows refer to its rows and so must go with them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from psycopg.rows import class_row

from console.kit.refusal import Refusal
from splitter.sources.connections import Connection
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import Relation

NAMES = """ARRAY(
    SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS key (number, place)
    JOIN pg_attribute ON (attrelid, attnum) = ({table}, number) ORDER BY place)
"""
REFERENCES = f"""
    SELECT conrelid AS table_oid, root.oid AS root_oid, root.oid::regclass::text AS root_name,
           {NAMES.format(numbers="conkey", table="conrelid")} AS columns,
           {NAMES.format(numbers="confkey", table="confrelid")} AS referenced,
           confdeltype::text AS on_delete, confupdtype::text AS on_update,
           CASE WHEN conparentid = 0 AND confrelid <> %(oid)s THEN confrelid::regclass::text END
               AS only_partition
    FROM pg_constraint, coalesce(pg_partition_root(conrelid)::oid, conrelid) AS root (oid)
    WHERE contype = 'f' AND confrelid = ANY(%(partitions)s::oid[]) ORDER BY root_name, conname
"""
BLOCKS = "would block it"
CONSEQUENCES = {
    "c": "would lose rows by a cascade",
    "n": "would have references set to NULL",
    "d": "would have references set to their default",
}


@dataclass(frozen=True)
class Reference:
    """A foreign key that refers to a table."""

    table_oid: int
    root_oid: int
    root_name: str
    """The referring table or, if that is a partition, the table that it is a part of."""
    columns: list[str]
    referenced: list[str]
    on_delete: str
    on_update: str
    only_partition: str | None


@dataclass(frozen=True)
class Link:
    child: int
    parent: int
    """The places of the two tables in their family."""
    columns: tuple[str, ...]
    referenced: tuple[str, ...]

    def joins(self, child: str, parent: str) -> str:
        """Gives the condition that joins the two tables under these aliases."""
        own = catalog.columns_sql(self.columns, child)
        theirs = catalog.columns_sql(self.referenced, parent)
        return f"({', '.join(own)}) = ({', '.join(theirs)})"


@dataclass(frozen=True)
class Family:
    tables: list[Relation]
    """The named table is the first, and each other follows one that it refers to."""
    links: list[Link]

    @property
    def parents(self) -> list[int]:
        """The named table, and each that has children."""
        return sorted({0, *(link.parent for link in self.links)})

    @property
    def is_tangled(self) -> bool:
        links = Counter(link.child for link in self.links)
        return 0 in links or max(links.values(), default=0) > 1

    def warnings(self) -> Iterator[str]:
        for link in self.links:
            child, parent = self.tables[link.child], self.tables[link.parent]
            if not child.has_index_on(link.columns):
                yield (
                    f"{child} has no index on {', '.join(link.columns)}, so PostgreSQL reads all "
                    f"of it for each row that leaves {parent}. Create one first."
                )


def references_to(connection: Connection, table: Relation) -> list[Reference]:
    cursor = connection.cursor(row_factory=class_row(Reference))
    return cursor.execute(REFERENCES, {"oid": table.oid, "partitions": table.partitions}).fetchall()


def descendants(connection: Connection, table: Relation) -> dict[str, str]:
    """Names all tables that refer to this one, at any depth, each with the one it refers to."""
    found: dict[str, str] = {}
    parents = [table]
    for parent in parents:
        for reference in references_to(connection, parent):
            if reference.root_name not in found:
                found[reference.root_name] = parent.shown
                parents.append(catalog.describe(connection, reference.root_oid))
    return found


def read(connection: Connection, table: str, children: Sequence[str]) -> Family:
    """Finds how the tables refer to each other, and refuses if any that does is not listed.

    It locks them as a DELETE would, so that none gains a column or a child in this transaction.
    """
    root = _locked(connection, table, "table")
    listed = {
        each.oid: each for each in (_locked(connection, name, "children") for name in children)
    }
    tables, links, unlisted = [root], [], {}
    for parent in tables:
        for reference in references_to(connection, parent):
            if reference.only_partition:
                raise Refusal(
                    f"{reference.root_name} refers to {reference.only_partition} alone, and not to "
                    f"all of {parent}. Name that partition instead."
                )
            holders = (each for each in listed.values() if reference.table_oid in each.partitions)
            if not (child := next(holders, None)):
                unlisted[reference.root_name] = reference
                continue
            if child not in tables:
                tables.append(child)
            columns = tuple(reference.columns), tuple(reference.referenced)
            links.append(Link(tables.index(child), tables.index(parent), *columns))
    if unlisted:
        raise _refusal_for(connection, root, unlisted, {each.shown for each in listed.values()})
    family = Family(tables, list(dict.fromkeys(links)))
    _require_related(family, list(listed.values()))
    return family


def _locked(connection: Connection, name: str, field: str) -> Relation:
    oid = catalog.find(connection, name, field)
    ((exact, kind),) = connection.execute(
        "SELECT oid::regclass::text, relkind FROM pg_class WHERE oid = %s", [oid]
    )
    if kind in ("r", "p"):
        connection.execute(f"LOCK TABLE {exact} IN ROW EXCLUSIVE MODE")
    table = catalog.describe(connection, oid)
    catalog.require_plain_table(table, field)
    return table


def _refusal_for(
    connection: Connection, root: Relation, unlisted: dict[str, Reference], listed: set[str]
) -> Refusal:
    facts = [
        f"{name} {CONSEQUENCES.get(reference.on_delete, BLOCKS)}"
        for name, reference in unlisted.items()
    ]
    further = [name for name in descendants(connection, root) if name not in {*listed, *unlisted}]
    return Refusal(
        f"Rows cannot leave {root} without the tables that refer to them: {'; '.join(facts)}. "
        f"To let their rows go too, add to children: {', '.join([*unlisted, *further])}.",
        "children",
    )


def _require_related(family: Family, listed: list[Relation]) -> None:
    children = [family.tables[link.child] for link in family.links]
    for table in listed:
        if table not in children:
            raise Refusal(
                f"{table} is among the children, but none of its foreign keys leads to "
                f"{family.tables[0]}.",
                "children",
            )
        if table.hides_rows:
            raise Refusal(
                f"Row-level security hides rows of {table} from the source's login, so they could "
                "not go with their parents.",
                "children",
            )
    partitions = Counter(oid for table in family.tables for oid in table.partitions)
    if max(partitions.values()) > 1:
        raise Refusal("Name a table or some of its partitions, but not both.", "children")
