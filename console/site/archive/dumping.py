"""Writes a backup of the console's own tables."""

import tempfile
from pathlib import Path

from django.db import connection

from console.kit import sql
from console.kit.refusal import Refusal
from console.site.archive import clients, contents, ours

# pg_dump takes functions only with their schema, so other people's tables are left out by name.
SELECTION = """
    WITH ours AS ({ours})
    SELECT DISTINCT format('--schema=%I', nspname)
    FROM ours JOIN pg_namespace ON pg_namespace.oid = namespace
    UNION ALL
    SELECT format('--exclude-table=%I.%I', nspname, relname)
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f')
      AND relnamespace IN (SELECT namespace FROM ours)
      AND pg_class.oid NOT IN (SELECT oid FROM ours WHERE kind <> 'ROUTINE')
"""


def backup(file: Path) -> None:
    """Writes a backup. The file appears only when it is whole, and only its owner can read it."""
    if file.is_dir():
        raise Refusal(f"{file} is a folder. Name a file.")
    if "engine_run" not in connection.introspection.table_names():
        raise Refusal("This database holds no tables of Loadsplitter. Check DATABASE_URL.")
    selection = [option for (option,) in sql.fetch(SELECTION.format(ours=ours.query()))]
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, prefix=".backup-") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            options = ["--format=custom", f"--file={draft}", clients.database_option()]
            clients.finish(clients.start("pg_dump", *options, *selection))
            contents.read(draft)  # What a restore would refuse must not pass for a backup.
            draft.replace(file)
    except OSError as error:
        raise Refusal(f"{file} cannot be written: {error.strerror}.") from error
