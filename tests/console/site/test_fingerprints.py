"""A run's fingerprint is stored. If it changed, a new run could start beside a stored one."""

import pytest

from splitter.engine import component
from splitter.engine.runs import overlap

TARGET = {"id": 1, "name": "Lead", "where": "a > :a", "parameters": {"a": 1}}
ASSIGNMENT = {
    "targets": [{**TARGET, "rules": [], "default_owner": None}],
    "reporting": False,
    "people": [],
}
STATEMENT = {
    "source": "shop",
    "select": "SELECT id FROM item",
    "statement": "UPDATE item SET n = n + 1 WHERE id = ANY(:ids)",
    "allow_more_rows": False,
    "safe_to_repeat": False,
    "lock_timeout": 5,
    "statement_timeout": 60,
    "select_timeout": 600,
    "max_replica_lag": 30,
    "max_active_connections": None,
}
TABLE = {
    **{name: each for name, each in STATEMENT.items() if name not in ("select", "statement")},
    "table": "item",
    "action": "update",
    "where": "n > 0",
    "set": {"n": "n + 1"},
}
REBUILD = {"enterprise": "SHOP", "search_server": False}
ARCHIVE = {**REBUILD, "older_than": 90, "before": "2026-01-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("name", "frozen", "without_effect", "fingerprint"),
    [
        ("assignment", ASSIGNMENT, {"reporting": True}, "1a910bab9c9fa7fb1b9bde2563db5735"),
        ("statement", STATEMENT, {"lock_timeout": 1}, "0fc1d0a8fed2ae469dba0399e4f0e2ed"),
        ("table", TABLE, {"undo_days": 1}, "bb3fa7bed3fe2ca88ab41418e6073124"),
        (
            "rebuild_order_index",
            REBUILD,
            {"search_server": True},
            "c6dcd68fed440811be546049022f1426",
        ),
        (
            "archive_orders",
            ARCHIVE,
            {"before": "2026-01-02T00:00:00Z"},
            "1dd520d6986a1b9acb4740ec6c84d365",
        ),
    ],
)
def test_the_same_work_keeps_its_fingerprint(name, frozen, without_effect, fingerprint):
    for each in (frozen, {**frozen, **without_effect}):
        settings = component.find(name).settings_type.model_validate(each)
        assert overlap.subjects_of(name, settings, None) == [f"work {fingerprint}"]
