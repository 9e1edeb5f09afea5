import csv
import io
import json
import re
import zipfile
from datetime import datetime
from itertools import count

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from console.kit.files import table as module
from console.kit.files.batches import read_batches
from console.kit.files.columns import as_text
from console.kit.files.export import Export, write_csv, write_xlsx
from console.kit.files.table import Layout, Table
from console.kit.refusal import Refusal
from tests.support.work import SHARED, needs_shared

CLEAN = 'id,name,zip\nA1,Müller,01730\nA2,"Smith, J",1730\n'
ROWS = [
    {"id": "A1", "name": "Müller", "zip": "01730"},
    {"id": "A2", "name": "Smith, J", "zip": "1730"},
]


def read(data, **layout):
    table = Table(data.encode() if isinstance(data, str) else data, Layout(**layout), ["id"])
    rows, bad = [], []
    for batch in read_batches(table, table.rows()):
        for row in zip(*map(as_text, batch.columns), strict=True):
            rows.append(dict(zip(table.headings, row, strict=True)))
        bad += [*map(str, batch.misfits), *(f"Line {line}: totals" for line in batch.totals)]
    return rows, bad


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, cells in sheets.items():
            sheet = book.add_worksheet(name)
            for corner, row in cells.items():
                sheet.write_row(corner, row)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ["utf-8-sig", "utf-16", "cp1252"]),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN.replace("ü", "u\u0308"),
        *(f"id{s}name{s}zip\nA1{s}Müller{s}01730\nA2{s}Smith, J{s}1730" for s in ";\t|"),
        "sep=;\nid;name;zip\nA1;Müller;01730\nA2;Smith, J;1730",
        CLEAN.replace("01730", '="01730"'),
        CLEAN.replace("01730", '"=""01730"""'),
        f"```csv\n{CLEAN}```\n",
        f"Customers, by region\n\n{CLEAN}\n,,\n   \n",
        f"Customers,,\nExported,today,\n,,\n{CLEAN}",
        f"Who,,Where\n{CLEAN}",
        ' id , name , zip ,\nA1, Müller , 01730,\n,,,\nA2, "Smith, J", 1730,\n',
        CLEAN.replace("A2", "id,name,zip\nA2"),
        workbook(
            Empty={},
            Data={
                "B1": ["Customers"],
                "B3": [*ROWS[0]],
                "B4": [*ROWS[0].values()],
                "B6": ["A2", "Smith, J", 1730],
            },
        ),
    ],
    ids=count(),
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(data):
    assert read(data) == (ROWS, [])


def test_excel_cells_become_what_the_sheet_shows():
    cells = {
        "A1": ["id", "n", "at", "ok"],
        "A2": [4000000000000012, 0.1 + 0.2, datetime(2026, 3, 4, 8, 26), True],
    }
    assert read(workbook(S=cells))[0] == [
        {"id": "4000000000000012", "n": "0.3", "at": "2026-03-04 08:26:00", "ok": "true"}
    ]


def test_a_bad_row_is_named_by_the_line_on_which_it_begins():
    _, bad = read('id,name\n1,"two\nlines"\n\n2,a,b\n3\nTotal,6\n')
    assert bad == [
        "Line 5: the row has 3 cells, and the header 2.",
        "Line 6: the row has 1 cell, and the header 2.",
        "Line 7: totals",
    ]
    assert read(workbook(S={"A4": ["id", "n"], "A6": ["Total", 1]}))[1][0].startswith("Line 6")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "empty"),
        ("id\n" + "," * 3_000_000, "is longer than the limit of 1,000,000"),
        ("id\n" + '"\n",' * 900_000, "from line 2 on is longer than the limit of 1,000,000"),
        (b"%PDF-1.4\n\xff\0\0\1", "not text"),
        ('id,name\n1,ok\n2,"open\n3,x', "Line 3: a quote is left open"),
        (f"id,name\n1,{'x' * 200_000}", "Line 2: a cell is longer than the limit"),
        (",".join(f"c{n}" for n in range(501)), "limit of 500 columns"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
        (workbook(A={"A1": ["id"]}, B={"A1": ["id"]}), "“A”, “B”. Choose one with “Sheet”"),
    ],
    ids=count(),
)
def test_a_file_that_cannot_be_read_says_why(data, message):
    with pytest.raises(Refusal, match=message):
        read(data)


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(module, "MAX_FILE", 10)
    with pytest.raises(Refusal, match="larger than the limit"):
        read(CLEAN)


def test_a_sheet_and_a_header_line_can_be_named():
    data = workbook(A={"A1": ["id"]}, B={"A1": ["id", "x"], "A2": ["key", "y"], "A3": ["k", "v"]})
    assert read(data, sheet="B", header_line=2)[0] == [{"key": "k", "y": "v"}]


@needs_shared
def test_every_csv_spectrum_file():
    files = sorted((SHARED / "data/csv-spectrum").glob("*.csv"))
    assert len(files) == 11
    for file in files:
        data = file.read_bytes()
        if file.stem.endswith("_crlf"):  # A copy of these may have lost its carriage returns.
            data = data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        assert read(data) == (json.loads(file.with_suffix(".json").read_text()), [])


@needs_shared
def test_northwind_saved_on_windows():
    text = (SHARED / "data/northwind/customers.csv").read_text()
    assert read(text.encode("cp1252")) == read(text)


FORMULAS = [
    "=1+1",
    "+49 30",
    "-x",
    "@SUM(A1)",
    "'=kept",
    "{=A1}",
    "<r>x</r>",
    "http://example.test",
]


def test_no_exported_cell_becomes_a_formula():
    export = Export(["=id"], [[text] for text in FORMULAS])
    lines = csv.reader(io.StringIO(b"".join(write_csv(export)).decode()))
    assert not [cell for (cell,) in lines if cell[0] in "=+-@"]
    data = b"".join(write_xlsx(export))
    sheet = zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml")
    assert not re.search(rb"<f[ >]|hyperlink", sheet)
    assert read(data)[0] == [{"=id": text} for text in FORMULAS]


@given(st.lists(st.text("ab=+-@'\",;\n é", min_size=1).map(str.strip), min_size=1, max_size=5))
def test_an_export_reads_back_as_it_was(texts):
    rows = [[str(number), text] for number, text in enumerate(texts)]
    data = b"".join(write_csv(Export(["id", "text"], rows)))
    assert read(data) == ([{"id": number, "text": text} for number, text in rows], [])


@pytest.mark.parametrize("text", ["Café €5", "éè àé éè àé", "Müller", "€", "ÆØÅ §°±"])
def test_short_text_in_any_encoding(text):
    line, expected = f"id,x\n1,{text}", [{"id": "1", "x": text}]
    assert read(line.encode())[0] == read(line.encode("utf-16"))[0] == expected
    # So few letters fit several code pages. The one that was taken is named, and can be set.
    assert "The file is read as Windows-125" in Table(line.encode("cp1252"), Layout(), []).notes[0]
    assert read(line.encode("cp1252"), encoding="windows-1252")[0] == expected


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "Jürgen Müller, Besançon, São Paulo"),
        ("cp1250", "Jiří Dvořák, Žďár nad Sázavou"),
        ("cp1253", "Γιώργος Παπαδόπουλος, Θεσσαλονίκη"),
        ("cp1254", "Ayşe Yılmaz, Muğla, İstanbul"),  # noqa: RUF001
        ("gb18030", "王小明 北京市朝阳区 有限公司"),
        ("cp949", "김민수 서울특별시 강남구"),
    ],
)
def test_a_windows_code_page_is_detected(encoding, text):
    assert read(f"id;x\r\n1;{text}\r\n".encode(encoding))[0] == [{"id": "1", "x": text}]


def test_an_encoding_that_does_not_fit_is_refused():
    with pytest.raises(Refusal, match="not text in utf-8"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")


@given(st.lists(st.text('ab,"\n', min_size=1).map(str.strip), max_size=30), st.integers(150, 900))
def test_rows_and_their_lines_do_not_depend_on_where_batches_and_blocks_end(texts, size):
    data = b"".join(write_csv(Export(["id", "x"], [*enumerate(texts), ["Total", 1]])))
    line = data.count(b"\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("console.kit.files.batches.BATCH_SIZE", size)
        patch.setattr("console.kit.files.delimited.MAX_ROW", max(map(len, ["", *texts])) * 2 + 20)
        assert read(data) == (
            [{"id": str(number), "x": text} for number, text in enumerate(texts)],
            [f"Line {line}: totals"],
        )


def test_zeros_that_a_format_shows_are_kept_and_errors_are_not_hidden():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        book.add_worksheet("Empty")
        sheet = book.add_worksheet("Data")
        sheet.write_row("C2", ["id", "zip", "ratio"])
        sheet.write("C3", 1730, book.add_format({"num_format": "00000"}))
        sheet.write("D3", 21340001, book.add_format({"num_format": "00000\\-0000"}))
        sheet.write_formula("E3", "=1/0", None, "#DIV/0!")
    assert read(file.getvalue())[0] == [{"id": "01730", "zip": "02134-0001", "ratio": "#DIV/0!"}]


def test_totals_are_told_by_the_id_column():
    assert read("name,id\nTotal,2")[1] == []
    assert read("id;n\n1;30\nSumme;30\nPrinted today;")[1] == ["Line 3: totals"]
