from datetime import timedelta

from django.db.models import F
from django.db.models.functions import Now

from console.kit.config import config_file
from splitter.engine.models import Run
from splitter.engine.request import Request, Target
from splitter.engine.start import distribute_data
from splitter.links.models import Change, Link, Standing
from splitter.links.sync import settling, watching
from splitter.links.sync.component import request_for
from tests.support.work import exported, work

ACCOUNTS = """
    CREATE TABLE account (
        account_no int PRIMARY KEY, name text, country text, revenue numeric(12, 2), secret text,
        owner_id text);
    INSERT INTO account
    SELECT n, 'Account ' || n, (ARRAY['DE', 'FR'])[1 + n % 2], n * 10.5, 'hidden'
    FROM generate_series(1, {}) AS n
"""
ACCOUNT_LINK = {
    "table": "account",
    "kind": "records",
    "set": {"object_type": "Account"},
    "map": {"id": "account_no"},
    "columns": ["country", "revenue"],
    "write_back": {"owner": "owner_id"},
}
TERRITORIES = {
    "people": [
        {"id": "ana", "skills": {"country": "DE"}},
        {"id": "luc", "skills": {"country": "FR"}},
        {"id": "kim"},
    ],
    "assignment_rules": [
        {
            "name": "By country",
            "object_type": "Account",
            "everyone": True,
            "criteria": [{"field": "country", "skill": "country"}],
        }
    ],
}
TICKETS = """
    CREATE TABLE ticket (
        id int PRIMARY KEY, opened_at timestamptz, closed_at timestamptz, agent text,
        urgency int NOT NULL DEFAULT 0, due timestamptz(0));
    INSERT INTO ticket SELECT n, now() - interval '{age}', NULL, 'bob'
    FROM generate_series(1, {count}) AS n
"""
TICKET_LINK = {
    "table": "ticket",
    "kind": "sla-assignments",
    "set": {"service_level": "Support"},
    "map": {"start": "opened_at", "resolved": "closed_at", "assignee": "agent"},
    "write_back": {"assignee": "agent", "urgency": "urgency"},
}
ORDERS = """
    CREATE TABLE orders (id int PRIMARY KEY, placed date, customer text, note text);
    CREATE TABLE line (order_id int REFERENCES orders, number int, PRIMARY KEY (order_id, number));
    INSERT INTO orders SELECT n, '2011-01-05', 'Customer ' || n FROM generate_series(1, {}) AS n;
    INSERT INTO line SELECT id, generate_series(1, 2) FROM orders
"""
ORDER_LINK = {
    "table": "orders",
    "kind": "history-orders",
    "set": {"enterprise": "SHOP"},
    "map": {"order_date": "placed"},
    "columns": ["customer"],
    "children": ["line"],
}
TILL = """
    CREATE TABLE member (id text PRIMARY KEY, balance numeric(10, 2) DEFAULT 0);
    CREATE TABLE sale (
        id serial PRIMARY KEY, member text, type text, points int,
        date timestamptz DEFAULT now(), status text)
"""
SALE_LINK = {"table": "sale", "kind": "loyalty-transactions", "write_back": {"status": "status"}}
MEMBER_LINK = {"table": "member", "kind": "loyalty-members", "write_back": {"balance": "balance"}}
BUDGET = "CREATE TABLE budget (account text, version int, month int, amount numeric)"
BUDGET_LINK = {"table": "budget", "kind": "plan-facts", "set": {"cube": "Plan"}}
SUPPORT = {"name": "Support", "deadline": {"after": "8h", "urgency": 30, "reassign": "duty"}}


def link(name="L", **keys):
    config_file.apply({"links": [{"name": name, "source": "shop", **keys}]})
    return Link.find(name)


def accounts(shop, count=4, **keys):
    shop.sql(ACCOUNTS.format(count))
    config_file.apply({"people": TERRITORIES["people"]})
    return link(**ACCOUNT_LINK | keys)


def tickets(shop, count=3, age="9 hours", level=SUPPORT, **keys):
    shop.sql(TICKETS.format(count=count, age=age))
    config_file.apply({"service_levels": [level]})
    return link(**TICKET_LINK | keys)


def start(name="L", confirmed=False, request=None, **options):
    parameters = request_for(Link.find(name), **options).parameters
    wanted = Request("link", parameters=parameters, **request or {})
    return distribute_data(wanted, confirmed=confirmed)


def sync(name="L", state="succeeded", **options):
    """Returns the counters that are not zero."""
    run = work(start(name, **options))
    assert run.state == state, run.error or list(run.failures.values_list("label", "error"))
    return {name: count for name, count in run.counters().items() if count}


def refusal(name="L", **options):
    run = work(start(name, **options))
    assert run.state == "failed"
    return run.error


def start_assigning(**parameters):
    config_file.apply(TERRITORIES)
    targets = [Target("Account")]
    return distribute_data(Request("assignment", parameters=parameters, object_types=targets))


def assign(**parameters):
    return work(start_assigning(**parameters))


def owners(shop):
    return [owner for (owner,) in shop.sql("SELECT owner_id FROM account ORDER BY account_no")]


def our_owners():
    return [each["owner"] for each in sorted(exported("records"), key=lambda each: int(each["id"]))]


def conflicts():
    return [(c["id"], c["field"], c["theirs"], c["ours"]) for c in exported("link-conflicts")]


def bad_rows():
    return {each["id"]: each["problem"] for each in exported("link-bad-rows")}


def settle(choice, *keys):
    return settling.settle(Link.find("L"), choice, keys)


def look():
    """Does as the agent would a while later. Returns the runs that this started, ended."""
    before = list(Run.objects.values_list("pk", flat=True))
    Change.objects.update(at=F("at") - timedelta(hours=1))
    Standing.objects.update(resting_until=Now())
    Standing.objects.exclude(next_sync_at=None).update(next_sync_at=Now())
    for each in Link.objects.filter(standing__in=watching.due()):
        watching.look_at(each)
    return [work(run) for run in Run.objects.exclude(pk__in=before)]
