"""A table, and the tables whose rows refer to its rows and so must go with them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from psycopg.rows import class_row

from console.kit.refusal import Refusal
from splitter.sources.connections import Connection
from splitter.sources.schema import catalog
from splitter.sources.schema.catalog import Relation, quoted

NAMES = """ARRAY(
    SELECT attname::text FROM unnest({numbers}) WITH ORDINALITY AS key (number, place)
    JOIN pg_attribute ON (attrelid, attnum) = ({table}, number) ORDER BY place)
"""
# The foreign key's own equality for each column, which a bare = need not be. Each has the type
# to cast the parent's column to, the operator, and the type for the child's.
EQUALITIES = """(
    SELECT json_agg(json_build_array(
        CASE WHEN one.typtype <> 'p' THEN format_type(one.oid, -1) END,
        format('OPERATOR(%%s.%%s)', oprnamespace::regnamespace, oprname),
        CASE WHEN other.typtype <> 'p' THEN format_type(other.oid, -1) END) ORDER BY place)
    FROM unnest(conpfeqop) WITH ORDINALITY AS each (operator, place)
    JOIN pg_operator ON pg_operator.oid = operator
    JOIN pg_type one ON one.oid = oprleft JOIN pg_type other ON other.oid = oprright)
"""
REFERENCES = f"""
    SELECT conrelid AS table_oid, root.oid AS root_oid, root.oid::regclass::text AS root_name,
           {NAMES.format(numbers="conkey", table="conrelid")} AS columns,
           {NAMES.format(numbers="confkey", table="confrelid")} AS referenced,
           {EQUALITIES} AS equalities,
           confdeltype::text AS on_delete, confupdtype::text AS on_update,
           CASE WHEN conparentid = 0 AND confrelid <> %(oid)s THEN confrelid::regclass::text END
               AS only_partition
    FROM pg_constraint, coalesce(pg_partition_root(conrelid)::oid, conrelid) AS root (oid)
    WHERE contype = 'f' AND confrelid = ANY(%(partitions)s::oid[]) ORDER BY root_name, conname
"""
# In partitions by a list of kinds, or with other foreign keys, a column may mean other things.
PARTITIONS_DIFFER = f"""
    SELECT EXISTS (
        SELECT FROM pg_partitioned_table WHERE partrelid = ANY(%(child)s::oid[]) AND partstrat = 'l'
    ) OR EXISTS (
        SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = ANY(%(child)s::oid[])
          AND confrelid <> ALL(%(parent)s::oid[])
          AND {NAMES.format(numbers="conkey", table="conrelid")} = %(columns)s::text[])
"""
# No name can hold a NUL.
CHILD, PARENT = "\0child", "\0parent"
BLOCKS = "would block it"
CONSEQUENCES = {
    "c": "would lose rows by a cascade",
    "n": "would have references set to NULL",
    "d": "would have references set to their default",
}
# A table's name, and a column that the login may update if it may not change the whole table.
TO_LOCK = """
    SELECT oid::regclass::text, (
        SELECT quote_ident(attname) FROM pg_attribute
        WHERE attrelid = oid AND attnum > 0 AND NOT has_table_privilege(oid, 'UPDATE, DELETE')
          AND has_column_privilege(oid, attnum, 'UPDATE') LIMIT 1)
    FROM pg_class WHERE oid = %s AND relkind IN ('r', 'p')
"""


@dataclass(frozen=True)
class Reference:
    """A foreign key that refers to a table."""

    table_oid: int
    root_oid: int
    root_name: str
    """The referring table or, if that is a partition, the table that it is a part of."""
    columns: list[str]
    referenced: list[str]
    equalities: list[list[str | None]]
    on_delete: str
    on_update: str
    only_partition: str | None


@dataclass
class Link:
    child: int
    parent: int
    """The places of the two tables in their family."""
    columns: list[str]
    referenced: list[str]
    condition: str
    """As SQL, in which CHILD and PARENT stand for the two tables."""
    only: list[int] = field(default_factory=list, compare=False)
    """The child's partitions that it holds for, unless that is all."""

    def joins(self, child: str, parent: str) -> str:
        """Gives the condition that joins the two tables under these aliases."""
        condition = self.condition.replace(CHILD, child).replace(PARENT, parent)
        if self.only:
            condition += f" AND {child}.tableoid IN ({', '.join(map(str, self.only))})"
        return condition


@dataclass(frozen=True)
class Family:
    tables: list[Relation]
    """The named table is the first, and each other follows one that it refers to."""
    links: list[Link]

    @property
    def watched(self) -> list[int]:
        """The tables whose rows are locked and counted first.

        They are the named one, each that has children, and each whose trigger may keep a row.
        """
        keeping = (place for place, each in enumerate(self.tables) if "DELETE" in each.intercepted)
        return sorted({0, *(link.parent for link in self.links), *keeping})

    @property
    def is_tangled(self) -> bool:
        links = Counter(link.child for link in self.links)
        return 0 in links or max(links.values(), default=0) > 1

    def warnings(self, connection: Connection) -> Iterator[str]:
        for link in self.links:
            child, parent = self.tables[link.child], self.tables[link.parent]
            parts = (catalog.describe(connection, oid) for oid in child.partitions)
            is_indexed = child.has_index_on(link.columns) or all(
                each.is_partitioned or each.has_index_on(link.columns) for each in parts
            )
            if not is_indexed:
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
    root = locked(connection, table, "table")
    listed = {
        each.oid: each for each in (locked(connection, name, "children") for name in children)
    }
    tables, unlisted = [root], {}
    links: list[Link] = []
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
            _add_link(connection, links, tables, child, parent, reference)
    if unlisted:
        raise _refusal_for(connection, root, unlisted, {each.shown for each in listed.values()})
    family = Family(tables, links)
    _require_related(family, list(listed.values()))
    return family


def require_no_cascade(connection: Connection, table: Relation, columns: Collection[str]) -> None:
    """Refuses to update a column if a foreign key would then change another table."""
    for reference in references_to(connection, table):
        changed = [name for name in reference.referenced if name in columns]
        if changed and reference.on_update in CONSEQUENCES:
            raise Refusal(
                f"Setting {changed[0]} would cascade into {reference.root_name}, which refers to "
                "it. Use an SQL statement, if that is meant.",
                "set",
            )


def _add_link(
    connection: Connection,
    links: list[Link],
    tables: list[Relation],
    child: Relation,
    parent: Relation,
    reference: Reference,
) -> None:
    """Makes one link of the foreign keys that several partitions have alike."""
    tests = []
    pairs = zip(reference.columns, reference.referenced, reference.equalities, strict=True)
    for own, theirs, (their_type, operator, own_type) in pairs:
        left = f"{PARENT}.{quoted(theirs)}::{their_type or parent.columns[theirs].type}"
        tests.append(
            f"{left} {operator} {CHILD}.{quoted(own)}::{own_type or child.columns[own].type}"
        )
    places = tables.index(child), tables.index(parent)
    link = Link(*places, reference.columns, reference.referenced, " AND ".join(tests))
    if link not in links:
        links.append(link)
    if child.is_partitioned:
        values = {"child": child.partitions, "parent": parent.partitions, "columns": link.columns}
        if connection.execute(PARTITIONS_DIFFER, values).fetchone() == (True,):
            links[links.index(link)].only.append(reference.table_oid)


def locked(connection: Connection, name: str, field: str) -> Relation:
    """Describes a table, and keeps it from being altered for the rest of the transaction."""
    oid = catalog.find(connection, name, field)
    lock(connection, oid)
    table = catalog.describe(connection, oid)
    catalog.require_plain_table(table, field)
    return table


def lock(connection: Connection, oid: int) -> None:
    """Takes the lock on a table that changing its rows would take."""
    for name, column in connection.execute(TO_LOCK, [oid]).fetchall():
        if column:
            # LOCK needs a right to the whole table. Planning an update takes the same lock.
            connection.execute(f"EXPLAIN UPDATE {name} SET {column} = DEFAULT")
        else:
            connection.execute(f"LOCK TABLE {name} IN ROW EXCLUSIVE MODE")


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
