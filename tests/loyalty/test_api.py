import pytest
from django.test import Client

from console.kit.models import Token
from tests.loyalty.support import set_up


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("20260301", "2026-02-28T23:00:00Z"),
        ("2026-03-01T12:00+23:00", "2026-02-28T13:00:00Z"),
        (20260301, None),
        ("0001-01-01T00:00+23:00", None),
        ("9999-12-31T23:59-23:00", None),
    ],
)
def test_a_date_is_read_as_meant_or_refused(user_in, settings, given, stored):
    settings.TIME_ZONE = "Europe/Berlin"
    set_up(100)
    token = Token.objects.issue(user_in("Operator"), "test")
    body = {"id": "1", "member": "ana", "points": 1, "date": given}
    client = Client(headers={"Authorization": f"Bearer {token}"})
    answer = client.post("/api/loyalty/transactions", body, "application/json").json()
    assert answer["date"] == stored if stored else answer["errors"][0]["field"] == "date"
