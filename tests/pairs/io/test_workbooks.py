import datetime
import zipfile

import openpyxl
import pandas as pd
import pytest

from pairs.errors import InputError
from pairs.io import workbooks
from pairs.readers import read_source

ROWS = [["Path", "Category", "Object", "Azimuth"], ["a.png", "NA", "007", 22.5], ["b.png", "NA", 8, -45]]


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read(book, folder):
    book.save(folder / "m.XLSX")
    return read_source(folder / "m.XLSX")


def test_a_workbook_as_people_lay_it_out_reads_as_the_csv(tmp_path):
    pd.DataFrame(ROWS).to_csv(tmp_path / "m.csv", header=False, index=False)
    book = workbook([["Spring range"], [], *([None, *row] for row in ROWS)])
    book.active.merge_cells("A1:E1")
    book.active.merge_cells("C4:C5")
    book.active["XFD1048576"].number_format = "0.00"
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.create_sheet("Notes", 0).append(["Ask Eva about prices"])
    pd.testing.assert_frame_equal(read(book, tmp_path).manifest, read_source(tmp_path / "m.csv").manifest)


@pytest.mark.parametrize(
    ("value", "format", "text"),
    [
        (123, "00000", "00123"),
        (123456, "000", "123456"),
        (12345, r"000\-0000", "001-2345"),
        (7310865004161, "General", "7310865004161"),
        (7310865004161, "0.00E+00", "7310865004161"),
        (1200, "General", "1200"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-7, "General", "0.0000001"),
        (1234.5, '#,##0.00\\ "kr.";[Red]\\-#,##0.00', "1234.50"),
        (-3, "[$€-407]0.00", "-3.00"),
        (0.70711, "0.00", "0.70711"),
        (0.125, "0%", "12.5%"),
        (3.5, '0.0"%"', "3.5"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
        ("00123", "@", "00123"),
    ],
)
def test_a_cell_keeps_its_zeros_and_all_its_digits(tmp_path, value, format, text):
    book = workbook([["path", "My  Note"], ["a.png", value]])
    book.active["B2"].number_format = format
    source = read(book, tmp_path)
    assert source.manifest["my note"].tolist() == [text] and source.headers == {"my note": "My Note"}


def test_a_formula_gives_its_saved_result_and_without_one_is_refused(tmp_path):
    with pytest.raises(InputError, match="formulas without their results, in A2"):
        read(workbook([["path", "object"], ['=B2&".png"', "milk"]]), tmp_path)
    with zipfile.ZipFile(tmp_path / "m.XLSX") as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode().replace('<c r="A2">', '<c r="A2" t="str">')
            new.writestr(name, text.replace("<v />", "<v>milk.png</v>").replace("<v></v>", "<v>milk.png</v>"))
    assert read_source(tmp_path / "saved.xlsx").manifest["path"][0].endswith("/milk.png")


def test_what_is_ambiguous_damaged_or_too_large_names_the_cause(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"row 4 \('left'\): azimuth"):
        read(workbook([["two\nlines"], *ROWS[:2], ["c.png", "NA", 9, "left"]]), tmp_path)
    (book := workbook(ROWS)).copy_worksheet(book.active)
    with pytest.raises(InputError, match="sheets 'Sheet', 'Sheet Copy'"):
        read(book, tmp_path)
    with pytest.raises(InputError, match="--column path="):
        read(workbook([["Photo"], ["a.png"]]), tmp_path)
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "m.XLSX").read_bytes()[:2000])
    with pytest.raises(InputError, match="Cannot read the workbook"):
        read_source(tmp_path / "cut.xlsx")
    monkeypatch.setattr(workbooks, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="the limit"):
        read(workbook(ROWS), tmp_path)
