"""Puts the database back as `migrate` left it, in a fraction of the time that `flush` takes."""

from django.db import connection, transaction

from console.kit import sql

USED = """
    SELECT oid::regclass::text, pg_relation_size(oid) > 256 * 1024 FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND pg_relation_size(oid) > 0
"""


class Snapshot:
    def __init__(self):
        self.tables = {}
        with connection.cursor() as cursor:
            for table, _ in sql.fetch(USED):
                with cursor.copy(f"COPY {table} TO STDOUT") as stream:
                    self.tables[table] = b"".join(stream)

    @transaction.atomic
    def restore(self):
        # No foreign keys and no triggers, so that the order is free and a ledger may be emptied.
        sql.execute("SET LOCAL session_replication_role = replica")
        for table, is_large in sql.fetch(USED):
            sql.execute(f"TRUNCATE {table} CASCADE" if is_large else f"DELETE FROM {table}")
        with connection.cursor() as cursor:
            for table, rows in self.tables.items():
                with cursor.copy(f"COPY {table} FROM STDIN") as stream:
                    stream.write(rows)
