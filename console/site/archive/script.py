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


def fitted(lines: Iterable[bytes], old_schemas: Collection[str], schema: str) -> Iterator[bytes]:
    """Moves our objects into the schema. The tables' rows pass through untouched."""
    old = "|".join(map(re.escape, [*old_schemas, *map(sql.identifier, old_schemas)]))
    qualifier = re.compile(rf'(?<![\w"])(?:{old})\.(?="?{ours.beginning()})'.encode())
    new_qualifier = f"{sql.identifier(schema)}.".encode()
    in_rows = False
    for line in lines:
        if in_rows:
            in_rows = line != END_OF_ROWS
            yield line
        elif line == NEWER_SETTING:
            yield NO_TRANSACTION_TIMEOUT
        else:
            in_rows = line.startswith(b"COPY ") and line.endswith(b" FROM stdin;\n")
            yield qualifier.sub(lambda _: new_qualifier, line)
