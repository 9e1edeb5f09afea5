"""Workbooks as other programs than Excel write them, and those that would take all memory."""

import io
import re
import resource
import zipfile

import pytest
import xlsxwriter

from console.kit.files.cells import UNCALCULATED
from console.kit.refusal import Refusal
from tests.console.kit.files.test_table import read, workbook

SHEET = "xl/worksheets/sheet1.xml"
ODS = "urn:oasis:names:tc:opendocument:xmlns"


def rewritten(book, part, change):
    source, file = zipfile.ZipFile(io.BytesIO(book)), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name).decode()
            target.writestr(name, change(content) if name == part else content)
    return file.getvalue()


def open_document(*rows):
    spaces = " ".join(f'xmlns:{each}="{ODS}:{each}:1.0"' for each in ("office", "table", "text"))
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", f'<manifest xmlns="{ODS}:manifest:1.0"/>')
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file.getvalue()


def row(*cells, times=1):
    return (
        f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'
    )


def text(value):
    return (
        f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
    )


def gap(width):
    return f'<table:table-cell table:number-columns-repeated="{width}"/>'


def with_formulas():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B2", ["id", "n"])
        sheet.write_column("B3", [1730, 2, 3], book.add_format({"num_format": "00000"}))
        sheet.write_formula("C3", "=1+1", None, 2)
        sheet.write_formula("C4", "=1+2")
        sheet.write_formula("C5", '=IF(1,"a")', None, "a")
    return file.getvalue()


@pytest.mark.parametrize(
    "change",
    [
        lambda xml: xml,
        lambda xml: xml.replace("</f><v>0</v>", "</f><v></v>"),
        lambda xml: xml.replace("</f><v>0</v>", "</f>"),
        lambda xml: re.sub(r'<c (r="\w+") ([^>/]+)>', r"<c \2 \1>", xml),
        lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    ],
    ids=["zero", "empty", "absent", "attributes in another order", "prefixed"],
)
def test_a_formula_without_a_result_is_told_from_one_with(change):
    assert read(rewritten(with_formulas(), SHEET, change))[0] == [
        {"id": "01730", "n": "2"},
        {"id": "00002", "n": UNCALCULATED},
        {"id": "00003", "n": "a"},
    ]


def test_a_calculated_zero_and_empty_text_are_results():
    book = rewritten(
        with_formulas(), "xl/workbook.xml", lambda x: x.replace('Load="1"', 'Load="0"')
    )
    book = rewritten(book, SHEET, lambda xml: xml.replace("<v>a</v>", "<v></v>"))
    assert [each["n"] for each in read(book)[0]] == ["2", "0", ""]


def test_an_open_document_formula_without_a_result():
    formula = '<table:table-cell table:formula="of:=1+1"/>'
    book = open_document(
        row(gap(2), times=2), row(gap(1), text("id"), text("n")), row(gap(1), text("a"), formula)
    )
    assert read(book)[0] == [{"id": "a", "n": UNCALCULATED}]


@pytest.mark.parametrize(
    "book",
    [
        workbook(S={"A1": ["id"], "XFD1048576": ["far"]}),
        workbook(S={"A1": ["id"], "S1048576": ["far"]}),
        open_document(row(text("id")), row(gap(1), times=10**6), row(gap(80), text("far"))),
    ],
    ids=["xlsx", "nearer", "ods"],
)
def test_one_far_cell_is_refused_without_taking_memory(book):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(Refusal, match=r"limit of 550 MB of memory|Cell limit exceeded"):
        read(book)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 50_000
