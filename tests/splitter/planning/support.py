"""A small cube, and shorthand for planning on it."""

from decimal import Decimal

from console.kit.config import config_file
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from tests.support.work import exported, load, work

NAMES = ["account", "version", "month"]
CUBE = {"name": "Plan", "characteristics": NAMES, "key_figures": [{"name": "amount"}]}
BY_ACCOUNT = {"packaging": "configured", "characteristic": "account", "values_per_package": 1}
COPY = {"type": "copy", "from": {"version": "1"}, "to": {"version": "2"}}
DOUBLE = {"type": "revalue", "percent": {"amount": 100}}


def set_up(rows="", level=(), **cube):
    levels = [{"name": "Level", "provider": "Plan", "characteristics": list(level)}]
    config_file.apply({"cubes": [CUBE | cube], "aggregation_levels": levels})
    if rows:
        put(rows)


def put(rows, heading="account,version,month,amount", cube="Plan", **options):
    """Rows are separated by spaces."""
    return load("plan-facts", "\n".join([heading, *rows.split()]), set={"cube": cube}, **options)


def define(*steps, name="Sequence", level="Level"):
    """Each step is a function's keys and the step's own."""
    functions = [
        {"name": f"{name} {place}", "aggregation_level": level, **function}
        for place, (function, _) in enumerate(steps, start=1)
    ]
    listed = [
        {"number": 10 * place, "function": f"{name} {place}", **step}
        for place, (_, step) in enumerate(steps, start=1)
    ]
    sequences = [{"name": name, "steps": listed}]
    config_file.apply({"planning_functions": functions, "planning_sequences": sequences})


def start(sequence="Sequence", user=None, request=None, **parameters):
    wanted = Request("planning", parameters={"sequence": sequence, **parameters}, **request or {})
    return distribute_data(wanted, user)


def perform(function, **step):
    define((function, step))
    run = work(start())
    assert run.state == "succeeded", (run.error, list(run.failures.values_list("error")))
    return run


def facts(cube="Plan"):
    """As `put` takes them."""
    rows = (list(row.values())[1:] for row in exported("plan-facts", cube=cube))
    return " ".join(sorted(",".join(row) for row in rows))


def total(cube="Plan", **only):
    amounts = [Decimal(row["amount"]) for row in exported("plan-facts", cube=cube, **only)]
    return len(amounts), sum(amounts)
