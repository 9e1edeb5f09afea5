"""An installation in which every text that a user or a file can give holds markup and a formula."""

import io
import json
from datetime import timedelta

import psycopg
from django.conf import settings
from django.contrib.auth.models import Group, User
from django.utils import timezone
from psycopg.sql import Identifier

from console.kit import outbox
from console.kit.config import config_file
from console.kit.models import Channel, Token
from console.kit.sql import csv_line
from console.site.stack import postgres
from splitter.engine.models import Chain, Job, Run
from splitter.engine.request import Request, Target
from splitter.engine.routines import chains
from splitter.engine.runs import control
from splitter.engine.start import distribute_data, look_at, run_job, undo_run
from splitter.history import store
from splitter.history.models import LiveOrder
from splitter.history.runs import sync
from splitter.imports.models import Upload
from splitter.links.models import Link
from splitter.links.sync.component import request_for
from splitter.statement import contacts
from splitter.statement.rehearsal import component as rehearsal
from tests.sla.support import drain
from tests.support.work import add_server, load, work

TEXT = "=1\"'<x-leak>"

# Each § stands for TEXT. Planning's filters and variants get no quotes, which they would read.
CONFIGURATION = """
preferences = { NotifyWhenRunsEnd = "always", NotificationChannels = "ops" }
configurations = [{ name = "§", servers = [{ server = "§", priority = 1, tasks = 1 }] }]
people = [{ id = "§", name = "§", skills = { "§" = "§" } }]
object_types = [{ name = "§", default_owner = "§" }]
loyalty_programs = [{ name = "§" }]
loyalty_partners = [{ name = "§" }]
point_blocks = [{ name = "§", program = "§", partner = "§", points = 100 }]
calendars = [{ name = "§", hours = { mon-sun = ["00:00-24:00"] } }]
cubes = [{ name = "§", characteristics = ["region"], key_figures = [{ name = "amount" }] }]
multiproviders = [{ name = "§ all", cubes = ["§"] }]
aggregation_levels = [{ name = "§", provider = "§" }]
variants = [{ name = "§", values = { up = "1", unused = "<x-leak>" } }]

[[assignment_rules]]
name = "§"
group = "§"
object_type = "§"
criteria = [{ field = "§", any_of = ["§"] }]
candidates = [{ person = "§" }]

[[service_levels]]
name = "§"
calendar = "§"
goal = { after = "1h", reassign = "§ desk" }

[[sync_criteria]]
name = "§"
enterprise_code = "§"
colony_id = "§"
save_index_name = "orders"
sync_from_year = "2011"
sync_to_year = "2011"

[[planning_functions]]
name = "§"
aggregation_level = "§"
type = "revalue"
percent = { amount = "$up" }

[[planning_sequences]]
name = "§"
steps = [
  { number = 1, function = "§", filter = { region = ["!<x-leak>"] }, packaging = "automatic" },
  { number = 2, input_template = "§" },
]

[[jobs]]
name = "§"
component = "statement"
configuration = "§"
[jobs.parameters]
source = "hostile"
select = "SELECT $$§$$"
statement = "SELECT id::int FROM unnest(:ids) AS id -- §"

[[chains]]
name = "§"
schedule = "0 2 * * *"
processes = [{ job = "§" }, { job = "§", name = "§ again", on_error = ["§"] }]
"""
NOW = timezone.now()
FILES = {
    "records": [["object_type", "id", "name", "§"], ["§", "§", "§", "§"]],
    "staged-rows": [["request_id", "object_type", "id"], ["§", "§", "§ unknown"]],
    "loyalty-members": [["id", "name"], ["§", "§"]],
    "loyalty-transactions": [
        ["id", "member", "partner", "points"],
        ["§", "§", "§", "95"],
        ["§ too many", "§", "§", "95"],
    ],
    "sla-assignments": [
        ["id", "service_level", "assignee", "start"],
        ["§", "§", "§", f"{NOW - timedelta(hours=3):%Y-%m-%dT%H:%M:%SZ}"],
    ],
    "history-orders": [
        ["id", "enterprise", "colony", "order_date", "§"],
        ["§", "§", "§", "2011-05-05", "§ lantern"],
    ],
    "plan-facts": [["cube", "region", "amount"], ["§", "§", "5"]],
}


def csv_of(kind):
    return "\n".join(csv_line([cell.replace("§", TEXT) for cell in row]) for row in FILES[kind])


def fill(monkeypatch):
    """Returns its administrator."""
    postgres.create_database(settings.HOME, "hostile", owner="hostile")
    url = postgres.url(settings.HOME, "hostile", user="hostile")
    monkeypatch.setenv("LOADSPLITTER_SOURCE_HOSTILE", url)
    user = User.objects.create_superuser(TEXT, first_name=TEXT)
    user.groups.add(Group.objects.create(name=TEXT))
    Token.objects.issue(user, TEXT)
    outbox.offer("ops")
    Channel.objects.create(name="dead", failures=1, error=TEXT)
    contacts.answer(server := add_server(TEXT, host=TEXT))
    name = Identifier(TEXT[:30]).as_string()
    with psycopg.connect(url) as source:
        source.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        source.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, {name} text)")
        source.execute(f"INSERT INTO {name} VALUES (1, $${TEXT}$$)")
    config_file.apply(
        config_file.parse(CONFIGURATION.replace("§", json.dumps(TEXT)[1:-1]).encode())
    )
    for kind in FILES:
        load(kind, csv_of(kind))
    Upload(kind="records", name=TEXT, user=user).store(io.BytesIO(csv_of("records").encode()))
    drain()

    where = "name = '{}'".format(TEXT.replace("'", "''"))
    plan = Request("planning", parameters={"sequence": TEXT, "variant": TEXT})
    for request in [
        Request("assignment", TEXT, {"rule_group": TEXT}, [Target(TEXT, where)]),
        Request("assignment", object_types=[Target(TEXT)], mode="read", request_id=TEXT),
        Request("loyalty"),
        sync.request_for(TEXT),
        rehearsal.request_for(Job.objects.get(name=TEXT).request),
        plan,
    ]:
        run = work(distribute_data(request, user))
    table = {"source": "hostile", "table": name, "action": "update", "undo_days": 1}
    table |= {"where": f"true -- {TEXT}", "set": {name: f"$$!{TEXT}$$"}}
    work(undo_run(work(distribute_data(Request("table", parameters=table), user))))
    work(distribute_data(Request("table", parameters=table), user))
    _link(name, url)
    job = Job.objects.create(
        name=f"{TEXT} 2",
        component="table",
        parameters={**table, "where": f"{name} <> ALL(:text)"},
        inputs={"text": "text[]"},
        approval=True,
        groups=[TEXT],
    )
    work(look_at(job, user, job.read_inputs({"text": [TEXT]})))
    work(run_job(job, user, inputs={"text": [TEXT]}))
    work(run_job(Job.objects.get(name=TEXT), user))
    chains.start(Chain.objects.get(), user, "")
    work(run)
    store.list_exceptions({LiveOrder.objects.get().pk: TEXT}, "orders", run)
    control.pause(distribute_data(plan, user).pk)
    Run.objects.first().log(TEXT, server=server.name)
    return user


def _link(name, url):
    """It has a conflict and a bad row."""
    with psycopg.connect(url) as source:
        source.execute(f"CREATE TABLE linked (id text, locked text, {name} text)")
        source.execute(
            "INSERT INTO linked VALUES (%(t)s, NULL, %(t)s || 2), ('2', %(t)s, NULL)", {"t": TEXT}
        )
    keys = {"kind": "records", "set": {"object_type": TEXT}, "write_back": {"owner": name}}
    keys |= {"name": TEXT, "source": "hostile", "table": "linked", "where": f"true -- {TEXT}"}
    config_file.apply({"links": [keys]})
    work(distribute_data(request_for(Link.objects.get())))
