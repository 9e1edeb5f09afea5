from django.core.files.uploadedfile import SimpleUploadedFile

from splitter.engine.models import Run
from splitter.imports.models import UploadPart
from splitter.records.models import Record
from tests.support.work import exported, work

CHOICES = {"map-id": "No", "set-object_type": "Order", "token": "t"}


def upload(client, text, kind="records"):
    return client.post(
        "/import/", {"kind": kind, "file": SimpleUploadedFile("a.csv", text.encode())}
    )


def test_the_preview_shows_the_rows_as_they_will_be_read(client_in):
    operator = client_in("Operator")
    url = upload(operator, "No;Total\n7;1.234,50").url
    assert "Choose the column that holds" in operator.get(url).text
    assert operator.post(url, CHOICES).context["preview"].rows == [(2, "7", "Order", "1234.50")]
    assert not Run.objects.exists()


def test_an_import_runs_in_the_background_once(administrator):
    url = upload(administrator, "No,Total\n7,1.5\n8,2").url
    for _ in range(2):
        administrator.post(url, {**CHOICES, "start": ""})
    assert not Record.objects.exists()
    run = work(Run.objects.get())
    assert (run.state, run.counters()["created"], Record.objects.count()) == ("succeeded", 2, 2)
    assert not UploadPart.objects.exists()


def test_a_refused_file_can_be_imported_again_without_its_bad_rows(administrator):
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
