"""Markup and formulas that users wrote stay text: in every page, chart, notification and export."""

import csv
import io
import zipfile
from urllib.parse import urlencode

import pytest
from django.contrib import admin
from django.db.models.functions import Now
from django.test import Client
from django.urls import get_resolver, reverse

from console.kit import outbox
from console.kit.models import Delivery, Notification
from loyalty.models import Transaction
from sla.models import ServiceLevel
from splitter.engine.models import Failure, Look, Run
from splitter.imports import kind_registry
from splitter.planning.models import Function, Lock
from splitter.records.models import ObjectType, Record
from tests.console.site import hostile
from tests.console.site.hostile import TEXT
from tests.console.site.test_permissions import patterns
from tests.support.crawl import crawl, view_of
from tests.support.webhook import deliver, webhook

ESCAPED = "&lt;x-leak&gt;"
# As a tag, as the end of an attribute, and escaped twice.
LEAKS = ["<x-leak", "=1\"'", "&amp;lt;x-leak"]


def check(response):
    """Returns the HTML of a page."""
    assert response.status_code == 200
    if not response.streaming:
        assert [leak for leak in LEAKS if leak in response.text] == []
        return response.text
    content = response.getvalue()
    if response["Content-Type"].startswith("text/csv"):
        rows = csv.reader(io.StringIO(content.decode("utf-8-sig")))
        assert [cell for row in rows for cell in row if cell.startswith("=")] == []
    else:
        assert b"<f>" not in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")
    return ""


def unlinked():
    """Each component's run, each kind's export, and what takes typing or a button to reach."""
    of_run = {
        "failures": Failure.objects.last().run_id,
        "assignment-changes": Run.objects.last().pk,
    }
    typed = urlencode(dict.fromkeys(["q", "enterprise", "filter", "schedule", "member"], TEXT))
    pages = ["order_search", "new_transaction", "pivot", "next_times"]
    return [
        *(run.get_absolute_url() for run in Run.objects.all()),
        *(f"/export/{name}/?run={of_run.get(name, '')}" for name in kind_registry.registry),
        *(f"{reverse(name)}?{typed}" for name in pages),
        f"/orders/search/?{urlencode({'enterprise': TEXT, 'format': 'csv'})}",
        f"/orders/archive/?{typed}&older_than=1",
        f"/records/record/?{urlencode({'q': TEXT})}",
        f"{reverse('rule_values')}?object_type={ObjectType.objects.get().pk}&field=name",
        reverse("delete_lock", args=[Lock.objects.get().pk]),
        reverse("sla_recompute", args=[ServiceLevel.objects.get().pk]),
        reverse("rehearsal", args=[(look := Look.objects.get()).pk]),
        reverse("look", args=[look.pk]),
        reverse("job_inputs", args=[look.job_id]),
        look.job.get_absolute_url(),
    ]


def posts():
    """Previews, refusals and messages that quote the text."""
    object_type, record = ObjectType.objects.get().pk, Record.objects.get().pk
    rejected = Transaction.objects.get(status="rejected").pk
    criterion = {"c-field": "id", "c-none_of": TEXT, "c-score": 0}
    layout = {"rows": 1, "saved": TEXT}
    return [
        (reverse("matches", args=[object_type]), {}),
        (reverse("matches", args=[object_type]), {f"t{object_type}-where": '"<x-leak>" = 1'}),
        (reverse("rule_matches"), {"object_type": object_type, **criterion}),
        (reverse("admin:split_preview"), layout),
        (reverse("packaging_advice"), {"s-function": Function.objects.get().pk}),
        (reverse("rehearse"), {"priority": TEXT}),
        (reverse("table_fields"), {"p-source": "hostile", "p-table": TEXT[:30]}),
        (reverse("table_matches"), {"p-source": "hostile", "p-table": TEXT[:30]}),
        (reverse("link_form"), {"source": "hostile", "table": TEXT[:30], "direction": "in"}),
        (
            reverse("link_preview"),
            {"source": "hostile", "table": "t", "kind": TEXT, "direction": "in"},
        ),
        (reverse("retry_transaction", args=[rejected]), {}),
        (reverse("change_preference"), {"name": "NotifyWhenRunsEnd", "value": TEXT}),
        (reverse("admin:records_record_change", args=[record]), {"name": TEXT}),
    ]


def answers_get(client, name, pattern):
    address = reverse(name, kwargs=dict.fromkeys(pattern.pattern.regex.groupindex, 1))
    return client.get(address).status_code != 405


@pytest.mark.long
def test_every_page_and_export(transactional_db, monkeypatch):
    """Outside a transaction, as in use: a page that locks rows would pass inside a test's."""
    client, visited = Client(), {"healthz", "metrics"}
    client.force_login(hostile.fill(monkeypatch), "django.contrib.auth.backends.ModelBackend")
    assert [model for model in admin.site._registry if not model.objects.exists()] == []

    def fetch(address):
        print(address)  # Shown when a check fails.
        response = client.get(address, follow=True)
        visited.update({view_of(address), response.resolver_match.view_name})
        return check(response)

    first = ["/", "/login/sso/", "/login/sso/callback/", *unlinked()]
    crawl(fetch, first, lambda address: (view_of(address), "format=xlsx" in address))
    for address, data in posts():
        assert ESCAPED in check(client.post(address, data, follow=True)), address
        visited.add(view_of(address))

    missed = [
        name
        for name, pattern in patterns(get_resolver())
        if name not in visited
        and (name.endswith(("_changelist", "_export")) or ":" not in name)
        and answers_get(client, name, pattern)
    ]
    assert missed == []


@pytest.mark.parametrize(
    ("format", "sent"), [("text", "<x-leak>"), ("html", ESCAPED), ("markdown", r"\<x\-leak\>")]
)
def test_a_notification_is_escaped_for_its_channel(format, sent, db):
    outbox.notify(Notification(subject=TEXT, body=TEXT), channels=["ops"])
    Delivery.objects.update(due_at=Now())
    with webhook() as hook:
        deliver(f"{hook.url}?format={format}")
    assert hook.received[0]["message"].count(sent) == 2
