from auditlog.models import LogEntry

from splitter.engine.preferences import FAILURE_LIMIT


def change(client, action, value=""):
    data = {"name": FAILURE_LIMIT.name, "action": action, "value": value}
    page = client.post("/preferences/change/", data, follow=True)
    (row,) = [row for row in page.context["rows"] if row["preference"] is FAILURE_LIMIT]
    assert row["value"] == FAILURE_LIMIT.get()
    return row["value"], row["origin"].split(">")[1].split()[0]


def test_the_three_origins(administrator):
    assert change(administrator, "override", 5) == (5, "Temporary")
    assert change(administrator, "remove") == (100, "Shipped")
    assert change(administrator, "set", 50) == (50, "Application")
    assert change(administrator, "override", 5) == (5, "Temporary")
    assert change(administrator, "promote", 5) == (5, "Application")
    assert change(administrator, "promote", 5) == (5, "Application")
    assert change(administrator, "reset") == (100, "Shipped")


def test_a_value_outside_the_limits_changes_nothing(administrator):
    assert (
        change(administrator, "set", 0)
        == change(administrator, "override", "x")
        == (100, "Shipped")
    )


def test_a_change_is_logged_with_who_before_and_after(administrator):
    change(administrator, "set", 50), change(administrator, "set", 60)
    entry = LogEntry.objects.latest("pk")
    assert (entry.actor.username, entry.changes) == ("administrator", {"application": ["50", "60"]})
