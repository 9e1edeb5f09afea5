"""Puts the sample's accounts and tickets into tables of the source `sample`, and links them."""

from functools import partial

from django.db.models.functions import Now

from console.kit import sql
from console.kit.config import config_file
from console.kit.refusal import Refusal
from console.kit.ui.dashboard_card import Story
from splitter.links.models import Link, Standing
from splitter.links.sync import comparing
from splitter.links.sync.mirror import Mirror
from splitter.links.sync.taking_in import take_in
from splitter.links.tables.keys import keys_of
from splitter.links.tables.linked_table import LinkedTable
from splitter.sources import connections
from splitter.sources.connections import Connection
from splitter.sources.looking import harmlessly

STORY = Story(
    "The accounts and tickets are tables of the shop. Their owners and urgency are written back.",
    "See how they stand",
    "admin:links_link_changelist",
)
SOURCE = "sample"
TABLES = """
    CREATE TABLE IF NOT EXISTS account (
        account_no text PRIMARY KEY, name text, country text, industry text,
        revenue numeric(12, 2), since date, owner_id text);
    CREATE TABLE IF NOT EXISTS ticket (
        id text PRIMARY KEY, queue text, opened_at timestamptz, agent text, closed_at timestamptz,
        urgency int);
    TRUNCATE account, ticket
"""
# Only the samples, by their ids, and nothing that a user has made.
ROWS = {
    "account": """SELECT key, r.name, attributes ->> 'country', attributes ->> 'industry',
                         attributes ->> 'revenue', attributes ->> 'since', NULL
                  FROM records_record r JOIN records_objecttype t ON t.id = object_type_id
                  WHERE t.name = 'Account' AND r.name LIKE 'Sample account %' ORDER BY r.id""",
    "ticket": """SELECT key, l.name, start, assignee, resolved, urgency
                 FROM sla_assignment JOIN sla_servicelevel l ON l.id = service_level_id
                 WHERE key LIKE 'SAMPLE-%' ORDER BY key""",
}
LINKS = [
    {
        "name": "Accounts",
        "source": SOURCE,
        "table": "account",
        "kind": "records",
        "set": {"object_type": "Account"},
        "map": {"id": "account_no"},
        "columns": ["country", "industry", "revenue", "since"],
        "write_back": {"owner": "owner_id"},
        "every": "1m",
    },
    {
        "name": "Tickets",
        "source": SOURCE,
        "table": "ticket",
        "kind": "sla-assignments",
        "map": {
            "service_level": "queue",
            "start": "opened_at",
            "assignee": "agent",
            "resolved": "closed_at",
        },
        "write_back": {"assignee": "agent", "urgency": "urgency", "resolved": "closed_at"},
        "every": "30s",
    },
]


def load(servers: list[str]) -> None:
    if SOURCE not in connections.here():
        raise Refusal("The sample data source needs the embedded PostgreSQL.")
    config_file.apply_new({"links": LINKS})
    with connections.connect(SOURCE) as connection:
        connection.execute(TABLES)
        for table, query in ROWS.items():
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as stream:
                for row in sql.fetch(query):
                    stream.write_row(row)
            connection.execute(f"ANALYZE {table}")
        for each in LINKS:
            _take_in(Link.find(str(each["name"])), connection)


def _take_in(link: Link, connection: Connection) -> None:
    """Does the first sync at once, before the workers can change what was just copied."""
    table = LinkedTable(link.definition, partial(harmlessly, connection, 60))
    mirror = Mirror.of(link.pk, table, adapts=True)
    comparing.compare(mirror)
    for keys in list(comparing.changed_keys(50_000)):
        take_in(mirror, keys_of(keys))
    Standing.objects.filter(pk=link.pk).update(in_step_at=Now())
