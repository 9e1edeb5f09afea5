"""Fits the SQL that pg_restore writes to the database that is to run it."""

import re
from collections.abc import Collection, Iterable, Iterator

from console.kit import sql
from console.site.archive import ours

END_OF_ROWS = b"\\.\n"
# pg_restore 17 and later write it whatever the server, and older servers do not know it.
NEWER_SETTING = b"SET transaction_timeout = 0;\n"
NO_TRANSACTION_TIMEOUT = (
    b"SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout';\n"
)
# An index or a trigger of the user's may need an extension or a function that this server lacks.
ADDITIONS = (b"CREATE INDEX ", b"CREATE UNIQUE INDEX ", b"CREATE TRIGGER ")
IF_POSSIBLE = b"SELECT pg_temp.if_possible($statement$%s$statement$);\n"
DEFINITIONS = b"""
CREATE TEMPORARY TABLE left_out (statement text);
CREATE FUNCTION pg_temp.if_possible(statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
EXCEPTION WHEN invalid_schema_name OR undefined_function OR undefined_object THEN
    INSERT INTO pg_temp.left_out VALUES (statement);
END $$;
"""


def fitted(lines: Iterable[bytes], old_schemas: Collection[str], schema: str) -> Iterator[bytes]:
    """Moves our objects into the schema. The tables' rows pass through untouched."""
    old = "|".join(map(re.escape, [*old_schemas, *map(sql.identifier, old_schemas)]))
    qualifier = re.compile(rf'(?<![\w"])(?:{old})\.(?="?{ours.beginning()})'.encode())
    new_qualifier = f"{sql.identifier(schema)}.".encode()
    in_rows = False
    yield DEFINITIONS
    for line in lines:
        if in_rows:
            in_rows = line != END_OF_ROWS
            yield line
        elif line == NEWER_SETTING:
            yield NO_TRANSACTION_TIMEOUT
        else:
            in_rows = line.startswith(b"COPY ") and line.endswith(b" FROM stdin;\n")
            moved = qualifier.sub(lambda _: new_qualifier, line)
            is_addition = line.startswith(ADDITIONS) and line.endswith(b";\n")
            yield IF_POSSIBLE % moved.strip() if is_addition else moved
