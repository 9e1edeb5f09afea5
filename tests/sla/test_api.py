import pytest
from django.test import Client

from console.kit.models import Token
from tests.sla.support import add, calendar, drain, level


@pytest.fixture
def call(user_in):
    token = Token.objects.issue(user_in("Operator"), "test")
    client = Client(headers={"Authorization": f"Bearer {token}"})

    def request(path="", body=None, status=200):
        url = f"/api/sla-assignments{path}"
        response = (
            client.get(url) if body is None else client.post(url, body or "", "application/json")
        )
        assert response.status_code == status, response.text
        return response.json()

    return request


def test_an_assignments_life(call):
    level(calendar=calendar(), deadline={"after": "8h"})
    new = {"id": "a/1", "service_level": "Support", "start": "2020-06-01T09:00"}
    assert call("", new, 201)["deadline"] == "2020-06-01T17:00:00Z"
    assert call("", new, 422)["errors"][0]["field"] == "id"
    assert call("/a/1/pause", {"at": "2020-06-01T18:00+02:00"})["state"] == "paused"
    assert "already paused" in call("/a/1/pause", {}, 409)["errors"][0]["message"]
    call("/a/1/resume", {"at": "2020-06-01T15:00Z"}, 422)
    assert call("/a/1/resume", {"at": "2020-06-02T10:00Z"})["deadline"] == "2020-06-02T11:00:00Z"
    assert call("/a/1/reassign", {"assignee": "desk"})["assignee"] == "desk"
    drain()
    call("/a/1/resolve", {"at": "2199-01-01T00:00Z"}, 422)
    assert call("/a/1/resolve", {})["outcome"] == "late"
    call("/a/1/reassign", {"assignee": "other"}, 409)
    assert [each["type"] for each in call("/a/1")["events"]] == ["deadline"]


def test_reopening(call):
    level()
    new = {"id": "T1", "service_level": "Support", "start": "2020-06-01T09:00"}
    assert call("", {**new, "resolved": "2020-06-01T10:00"}, 201)["outcome"] == "on_time"
    call("/T1/reopen", {"at": "2020-06-01T09:30"}, 422)
    reopened = call("/T1/reopen", {"at": "2020-06-03T10:00"})
    assert (reopened["outcome"], reopened["deadline"]) == ("open", "2020-06-03T17:00:00Z")
    assert "is not resolved" in call("/T1/reopen", {}, 409)["errors"][0]["message"]
    drain()
    assert len(call("/T1")["events"]) == 5 and call("/T1/resolve", {})["outcome"] == "late"


def test_one_that_starts_in_the_future_is_not_resolved_there(call):
    level()
    call("", {"id": "T1", "service_level": "Support", "start": "2199-01-01T00:00"}, 201)
    assert "starts in the future" in call("/T1/resolve", {}, 409)["errors"][0]["message"]


def test_time_that_is_paused_does_not_make_it_late(call):
    level()
    add(hours=100)
    call("/T1/pause", {"at": call("/T1")["goal"]})
    assert call("/T1/resolve", {})["outcome"] == "on_time"


@pytest.mark.parametrize(
    "wrong",
    [
        {"service_level": "Suport"},
        {"id": ""},
        {"start": "0001-01-01T00:00+14:00"},
        {"start": 20260301},
        {"deadline": "2020-01-01T00:00Z"},
        {"resolved": "2199-01-01T00:00Z"},
        {"assignee": "a\0"},
        {"urgency": 5},
    ],
)
def test_a_wrong_field_is_named(call, wrong):
    level()
    errors = call("", {"id": 1, "service_level": "Support", **wrong}, 422)["errors"]
    assert [each["field"] for each in errors] == [*wrong]


def test_a_day_without_hyphens_is_not_taken_for_seconds(call):
    level()
    added = call("", {"id": 1, "service_level": "Support", "start": "20260301"}, 201)
    assert added["start"] == "2026-03-01T00:00:00Z"


def test_the_list_is_by_urgency(call):
    level()
    for prefix, hours in {"A": 1, "B": 9, "C": 3}.items():
        add(hours=hours, prefix=prefix)
    drain()
    assert [each["id"] for each in call()] == ["B1", "C1", "A1"]
    assert [each["id"] for each in call("?show=at_risk")] == ["C1"]


def test_an_id_is_the_same_as_in_a_file_however_it_is_composed(call):
    level()
    call("", {"id": "Zoe\u03081", "service_level": "Support"}, 201)
    assert add(prefix="Zoe\u0308").counts["created"] == 0
    assert call("/Zoe\u03081")["assignee"] == "desk"
