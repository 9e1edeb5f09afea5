"""Tells the console's tables, views and functions from whatever else its database holds.

Some are made by hand-written SQL or while it runs, so the models are no whole list. But each is
named after an app, as `engine_run` is.
"""

from django.apps import apps
from psycopg.sql import SQL, Literal

# The role's search path decides where tables land. That may be a schema of the role's name, and
# it may have changed between two migrations.
OBJECTS = SQL("""
    WITH home AS (
        SELECT relnamespace, relowner FROM pg_class WHERE oid = 'django_migrations'::regclass
    ), visible (catalog, oid, name, namespace, owner, kind, identity) AS (
        SELECT tableoid, oid, relname, relnamespace, relowner,
               CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'm' THEN 'MATERIALIZED VIEW'
                            WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END,
               oid::regclass::text
        FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'S') AND pg_table_is_visible(oid)
        UNION ALL
        SELECT tableoid, oid, proname, pronamespace, proowner, 'ROUTINE', oid::regprocedure::text
        FROM pg_proc WHERE pg_function_is_visible(oid)
    )
    SELECT oid, namespace, kind, identity FROM visible, home
    WHERE name ~ {beginning} AND (namespace = relnamespace OR owner = relowner)
      AND namespace <> 'pg_catalog'::regnamespace
      AND NOT EXISTS (
          SELECT FROM pg_depend WHERE classid = catalog AND objid = visible.oid AND deptype = 'e')
""")


def model_tables() -> set[str]:
    return {model._meta.db_table for model in apps.get_models(include_auto_created=True)}


def beginning() -> str:
    """Gives a regular expression for the way in which our names begin."""
    prefixes = sorted({table.partition("_")[0] for table in model_tables()})
    return f"(?:{'|'.join(prefixes)})_"


def query() -> str:
    """Writes the query that lists them: `oid`, `namespace`, and a `kind` and `identity` for SQL."""
    return OBJECTS.format(beginning=Literal(f"^{beginning()}")).as_string()
