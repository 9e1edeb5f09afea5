from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import F

from console.kit.models import Token
from splitter.engine.agents import purge_old_runs
from splitter.engine.models import Run
from splitter.imports.agents import purge_old_files
from splitter.imports.models import Upload, UploadPart
from splitter.imports.options import Options
from splitter.records.models import Attribute, Record
from tests.support.work import exported, load, work

CHOICES = {"map-id": "No", "set-object_type": "Order", "token": "t"}


def upload(client, text, kind="records", query=""):
    file = SimpleUploadedFile("a.csv", text.encode() if isinstance(text, str) else text)
    return client.post(f"/import/{query}", {"kind": kind, "file": file})


def test_the_preview_shows_the_rows_as_they_will_be_read(client_in):
    operator = client_in("Operator")
    url = upload(operator, "No;Total\n7;1.234,50").url
    assert "Choose the column that holds" in operator.get(url).text
    assert operator.post(url, CHOICES).context["preview"].rows == [(2, "7", "Order", "1234.50")]
    assert not Run.objects.exists()


def test_the_preview_says_what_it_leaves_out(administrator):
    url = upload(
        administrator, "Staged today\nrequest_id,object_type,id,x\na,b,c,d", "staged-rows"
    ).url
    page = administrator.get(url).text
    assert "The header is on line 2" in page and "Columns left out: “x”." in page


def test_an_import_runs_in_the_background_once(administrator):
    url = upload(administrator, "No,Total\n7,1.5\n8,2").url
    for _ in range(2):
        administrator.post(url, {**CHOICES, "start": ""})
    assert not Record.objects.exists()
    run = work(Run.objects.get())
    assert (run.state, run.counters()["created"], Record.objects.count()) == ("succeeded", 2, 2)
    assert not UploadPart.objects.exists()


def test_a_file_with_a_bad_row_in_its_preview_is_not_started(administrator):
    url = upload(administrator, "No,Total\n7,1.5\n,2").url
    assert "was not started" in administrator.post(url, {**CHOICES, "start": ""}).text
    assert not Run.objects.exists()


@pytest.fixture
def short_preview(monkeypatch):
    monkeypatch.setattr("splitter.imports.reading.preview.FORESEEN", 2)


def test_a_refused_file_can_be_imported_again_without_its_bad_rows(administrator, short_preview):
    url = upload(administrator, "No,Total\n7,1.5\n,2").url
    administrator.post(url, {**CHOICES, "start": ""})
    run = work(Run.objects.get())
    assert run.state == "failed" and "Line 3, column “No”: a value is required" in run.error
    assert administrator.get(url).context["preview"].options.map == {"id": "No"}
    administrator.post(url, {**CHOICES, "token": "u", "skip_bad_rows": "on", "start": ""})
    run = work(Run.objects.latest("pk"))
    assert (run.state, [each["id"] for each in exported("failures", run)]) == (
        "succeeded",
        ["Line 3"],
    )


def test_an_operator_cannot_change_people_through_a_file(client_in):
    assert "kind" in upload(client_in("Operator"), "id\nx", "people").context["form"].errors


def test_an_ambiguous_file_is_not_started_until_it_is_settled(administrator):
    url = upload(administrator, "No,Day\n7,03/04/2026").url
    page = administrator.post(url, {**CHOICES, "start": ""}).text
    assert "is ambiguous" in page and "Settle it with “Date order”." in page
    assert not Run.objects.exists()
    administrator.post(url, {**CHOICES, "date_order": "dmy", "start": ""})
    assert work(Run.objects.get()).state == "succeeded"


def test_a_second_click_after_the_import_has_ended_leads_to_its_run(administrator):
    url = upload(administrator, "No,Total\n7,1.5").url
    assert administrator.get(url).text.count('name="token"') == 1
    first = administrator.post(url, {**CHOICES, "start": ""})
    work(Run.objects.get())
    assert administrator.post(url, {**CHOICES, "start": ""}).url == first.url


@pytest.mark.parametrize(("group", "kind"), [("Operator", "number"), ("Administrator", "text")])
def test_changing_an_attributes_type_needs_that_permission(client_in, group, kind):
    load("records", "object_type,id,Total\nOrder,1,5")
    client = client_in(group)
    url = upload(client, "No,Total,New\n7,6,8").url
    choices = {**CHOICES, "type-Total": "text", "type-New": "text"}
    assert ("you may not change" in client.post(url, choices).text) == (group == "Operator")
    options = Options(map={"id": "No"}, set={"object_type": "Order"}, type={"Total": "text"})
    work(Upload.objects.get().start(options, User.objects.get(), ""))
    assert Attribute.objects.get(name="Total").type == kind


def test_an_operator_chooses_the_type_of_a_new_attribute(client_in):
    operator = client_in("Operator")
    url = upload(operator, "No,Total\n7,6").url
    operator.post(url, {**CHOICES, "type-Total": "text", "start": ""})
    assert (work(Run.objects.get()).state, Attribute.objects.get().type) == ("succeeded", "text")


@pytest.mark.parametrize(
    ("kind", "options", "field"),
    [
        ("records", '{"record_overdue": true}', "record_overdue"),
        ("sla-assignments", '{"across": "month"}', "across"),
        ("plan-facts", '{"set": {"cube": "None"}}', "set"),
        ("records", "[]", "options"),
        ("records", "{", "options"),
    ],
)
def test_the_api_refuses_wrong_options_before_it_starts(client, user_in, kind, options, field):
    headers = {"Authorization": f"Bearer {Token.objects.issue(user_in('Administrator'), 'test')}"}
    data = {"file": SimpleUploadedFile("a.csv", b"id\n1"), "options": options}
    response = client.post(f"/api/imports/{kind}", data, headers=headers)
    assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)
    assert not Run.objects.exists() and not Upload.objects.exists()


def test_a_download_refuses_a_filter_that_it_does_not_know(administrator):
    load("records", "object_type,id\nA,1\nB,2")
    assert administrator.get("/export/records/?object_type=b").getvalue().count(b"\n") == 2
    assert administrator.get("/export/records/?objecttype=b").status_code == 400


def test_retention_reaches_a_refused_upload(administrator, short_preview):
    administrator.post(upload(administrator, "No,Total\n7,1\n,2").url, {**CHOICES, "start": ""})
    assert work(Run.objects.get()).state == "failed"
    for days, is_kept in [(29, True), (2, False)]:
        Run.objects.update(ended_at=F("ended_at") - timedelta(days=days))
        Upload.objects.update(created_at=F("created_at") - timedelta(days=days))
        purge_old_files("local"), purge_old_runs("local")
        assert UploadPart.objects.exists() == is_kept != Run.objects.get().purged


def test_a_file_that_has_been_imported_says_so_and_is_not_offered_again(administrator):
    url = upload(administrator, "No,Total\n7,1.5").url
    administrator.post(url, {**CHOICES, "start": ""})
    run = work(Run.objects.get())
    assert f"Run {run.pk} has imported a.csv" in administrator.get(url).text
    assert "Run again" not in administrator.get(run.get_absolute_url()).text
