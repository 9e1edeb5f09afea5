"""Tells the console's tables, views and functions from whatever else its database holds.

A restore drops what is ours, so each is known by its exact name.
"""

from django.apps import apps
from psycopg.sql import SQL, Literal

# What no model declares. A name stays here for as long as a released backup may hold it.
MADE_BY_SQL = [
    "assignment_add_loads",
    "assignment_follow_deletion",
    "assignment_hold_people",
    "assignment_keep_loads",
    "django_migrations",
    "history_count_all",
    "history_document_words",
    "history_keep_counts",
    "history_order",
    "history_period",
    "history_words",
    "links_note_change",
    "loyalty_keep_in_use",
    "loyalty_refuse_change",
    "planning_change",
    "planning_facts_[0-9]+",
    "sla_keep_level_in_use",
]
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
    WHERE name ~ {names} AND (namespace = relnamespace OR owner = relowner)
      AND namespace <> 'pg_catalog'::regnamespace
      AND NOT EXISTS (
          SELECT FROM pg_depend WHERE classid = catalog AND objid = visible.oid AND deptype = 'e')
""")


def model_tables() -> set[str]:
    return {model._meta.db_table for model in apps.get_models(include_auto_created=True)}


def names() -> str:
    """Gives a regular expression for our names, with those of the tables' sequences."""
    return f"(?:{'|'.join(sorted([*model_tables(), *MADE_BY_SQL]))})(?:_(?:id|number|serial)_seq)?"


def beginning() -> str:
    """Gives a regular expression for the way in which our names begin, also those of indexes."""
    prefixes = sorted({table.partition("_")[0] for table in model_tables()})
    return f"(?:{'|'.join(prefixes)})_"


def query() -> str:
    """Writes the query that lists them: `oid`, `namespace`, and a `kind` and `identity` for SQL."""
    return OBJECTS.format(names=Literal(f"^{names()}$")).as_string()
