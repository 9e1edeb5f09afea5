from collections import Counter

from console.kit.config import config_file
from splitter.engine.request import Request, Target
from splitter.engine.start import distribute_data
from tests.support.work import exported, load, work


def rule(name, *candidates, **fields):
    listed = [each if isinstance(each, dict) else {"person": each} for each in candidates]
    return {"name": name, "object_type": "Thing", "candidates": listed, **fields}


def set_up(records, *rules, people=None, default_owner=""):
    load("records", records, set={"object_type": "Thing"})
    named = {each["person"] for one in rules for each in one["candidates"]} | {default_owner} - {""}
    everyone = {name: {} for name in sorted(named)} | (people or {})
    config_file.apply(
        {
            "people": [{"id": name, **fields} for name, fields in everyone.items()],
            "object_types": [{"name": "Thing", "default_owner": default_owner}],
            "assignment_rules": list(rules),
        }
    )


def start(chunk_size=None, where="", **parameters):
    targets = [Target("Thing", where)]
    return distribute_data(Request("assignment", "", parameters, targets, chunk_size=chunk_size))


def assign(**options):
    run = work(start(**options))
    assert (run.state, run.error) == ("succeeded", "")
    return run


def owners(run=None, rows=None):
    """Each record's assignees, the primary first."""
    found = {}
    rows = rows or exported("assignments", run)
    for row in sorted(rows, key=lambda row: (not row["primary"], row["person"])):
        found[row["id"]] = f"{found.get(row['id'], '')} {row['person']}".strip()
    return found


def totals(run=None, rows=None):
    return Counter(row["person"] for row in rows or exported("assignments", run))
