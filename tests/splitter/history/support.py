from console.kit.config import config_file
from splitter.engine.start import distribute_data
from splitter.history.runs import archive, sync
from tests.support.work import command, exported, load, work

HEADER = "id,order_date,colony,draft,Customer Name"
ORDERS = [
    "A-1,2010-12-31 23:59:59,east,no,Ann O'Brien",
    "A-2,2011-01-01,east,no,Bo Müller",
    "A-3,2011-01-31 23:30:00,west,no,Cy Müller",
    "A-4,2011-03-10,west,yes,Di Draft",
    "A-5,2011-12-31 23:59:59,west,no,replaces A-2",
]


def orders(*lines, enterprise="SHOP", header=HEADER):
    text = "\n".join([header, *(lines or ORDERS)])
    return load("history-orders", text, set={"enterprise": enterprise}).counts


def criteria(name="All", first="2010", last="2011", **more):
    entry = {
        "name": name,
        "enterprise_code": "SHOP",
        "save_index_name": f"test-{name}",
        "sync_from_year": first,
        "sync_to_year": last,
    }
    return config_file.apply({"sync_criteria": [entry | more]})


def trigger(name="All"):
    return distribute_data(sync.request_for(name))


def synced(name="All"):
    return work(trigger(name))


def archived(days=0):
    return work(distribute_data(archive.request_for("SHOP", days)))


def states():
    return {row["id"]: row["state"] for row in exported("history-orders")}


def staged():
    return [row["id"] for row in exported("history-orders", state="staged")]


def found(text="", *options):
    reply = command("search_orders", text, *options)
    assert reply["count"] == len(reply["results"])
    return [each["id"] for each in reply["results"]]
