"""What PostgreSQL writes is what Python would have written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.kit.files.export import Export, write_csv, write_json
from splitter.imports import kind_registry
from splitter.imports.exporting import columns_of
from splitter.records.models import StagedRow
from tests.support.work import exported, load

pytestmark = pytest.mark.django_db


def assert_same(export):
    by_python = Export(export.headings, list(export.rows))
    for write in (write_csv, write_json):
        assert b"".join(write(export)) == b"".join(write(by_python))


@given(st.lists(st.text("a=+-@'\"\\,% \t\r\né\x01", max_size=4), max_size=20))
def test_any_text(texts):
    StagedRow.objects.all().delete()
    StagedRow.objects.bulk_create(StagedRow(request_id=text, key="k") for text in texts)
    assert_same(columns_of(StagedRow.objects.order_by("pk"), ["request_id", "serial", "staged_at"]))


def test_every_type_of_attribute():
    load(
        "records",
        "object_type,id,=n%s,at,ok,2026\nA,-1,-1.50,2026-01-01 08:00:00.5,true,@x\nA,2,1e+20,,,",
    )
    assert_same(kind_registry.find("records").export(None, {}))
    assert_same(columns_of(StagedRow.objects.none(), ["request_id"]))


def test_an_export_that_is_given_up_leaves_the_connection_usable(transactional_db):
    load("records", "object_type,id\n" + "".join(f"A,{n}\n" for n in range(5000)))
    blocks = write_csv(kind_registry.find("records").export(None, {}))
    next(blocks), blocks.close()
    assert not StagedRow.objects.exists()


def test_the_owner_is_exported_and_is_not_imported_as_an_attribute():
    def again():
        return load("records", b"".join(write_csv(kind_registry.find("records").export(None, {}))))

    load("records", "object_type,id\nA,1\nA,2"), load("people", "id\nann")
    load("assignments", "object_type,id,person\nA,1,ann")
    assert [row["owner"] for row in exported("records")] == ["ann", None]
    assert again().unchanged == 2
    load("records", "object_type,id,Owner\nA,1,As the CRM has it")
    assert again().unchanged == 2
    assert [*exported("records")[0].items()][4:] == [
        ("Owner", "As the CRM has it"),
        ("owner (assigned)", "ann"),
    ]
