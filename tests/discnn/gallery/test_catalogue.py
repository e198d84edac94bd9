"""A user's own sheet: its fields, and what adding it again changes."""

import json
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from pairs.errors import InputError
from tests.discnn.gallery.shelves import stand_in
from tests.discnn.gallery.shop import photograph, photograph_folder, records, studio, studio_folder
from tests.toys import save

OWN = ["--column", "path=Photo", "--column", "object=SKU"]
SHEET = "Photo;SKU;Product Name;Price (€)\r\nimg/p0.png;00123;Crème brûlée;1,50\r\nimg/p1.png;00456;=Tea;\r\n"


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    studio_folder(Path("img"), range(5))


def add(gallery, text, **options):
    Path("sheet.csv").write_text(text, encoding="utf-8")
    return gallery.add("sheet.csv", **options)


def sources(gallery):
    return {name: [Path(view.source).stem for view in gallery.views(name)] for name in gallery}


@pytest.mark.parametrize("form", ["xlsx", "utf-8-sig", "utf-16", "cp1252"])
def test_a_photograph_gives_the_sheets_name_and_price(blank, command, form):
    sheet, options = Path("sheet.xlsx" if form == "xlsx" else "sheet.csv"), OWN
    if form == "xlsx":
        book = openpyxl.Workbook()
        for line in SHEET.splitlines():
            book.active.append(line.split(";"))
        book.active["B2"], book.active["B2"].number_format, book.active["C3"].data_type = 123, "00000", "s"
        book.save(sheet)
    else:
        sheet.write_bytes(SHEET.encode(form))
    if form == "cp1252":
        assert "--encoding cp1252     'Price (€)'" in command("gallery", "add", blank.folder, sheet, *OWN)[2]
        options = [*OWN, "--encoding", form]
    code, _, said = command("gallery", "add", blank.folder, sheet, *options)
    assert not code and not said
    photos = photograph_folder(Path("photos"), [0, 1], [0])
    assert [
        (one["object"], one["fields"]) for one in json.loads(command("identify", blank.folder, photos, "--json")[1])
    ] == [
        ("00123", {"Product Name": "Crème brûlée", "Price (€)": "1,50"}),
        ("00456", {"Product Name": "=Tea"}),
    ]


def test_the_commands_that_ask_about_a_sheet_take_its_encoding(blank, command, monkeypatch):
    blank.add("img/p0.png", "Crème")
    Path("sheet.csv").write_bytes("path,object,x0,y0,x1,y1\nimg/p0.png,Crème,2,2,60,60\n".encode("cp1252"))
    stand_in(monkeypatch)
    for words in "identify", "detect", "evaluate", "evaluate --detect", "gallery calibrate":
        asked = *words.split(), blank.folder, "sheet.csv", "--json"
        assert "--encoding cp1252     'Crème'" in command(*asked)[2]
        code, _, said = command(*asked, "--encoding", "cp1252")
        assert "none of the" not in said and (code == 0 or (words == "gallery calibrate" and "precision" in said))


def test_adding_it_again_updates_clears_and_keeps_fields(blank):
    add(blank, "path,object,Price,EAN,Note\nimg/p0.png,a,1,07,new\nimg/p1.png,b,2,08,\n")
    before = records(blank.folder)
    assert not blank.add("sheet.csv")["updated_objects"] and records(blank.folder) == before
    Path("img/p0.png").unlink()
    done = add(blank, "path,object,PRICE,Note\nimg/p0.png,a,3,\nimg/p1.png,b,2,\nimg/none.png,c,4,\n,d,5,\n")
    assert "a" in done["updated_objects"] and list(blank) == ["a", "b"]
    assert blank.fields("a") == {"PRICE": "3", "EAN": "07"}


def test_a_column_that_only_shares_a_name_with_ours_is_a_field(blank, capsys):
    own = {"Frame": "metal", "Light": "800", "Crop": "wheat", "Roll": "yes", "Pose": "sitting", "Object": "lamp"}
    add(blank, f"path,SKU,{','.join(own)}\nimg/p0.png,a,{','.join(own.values())}\n", columns=["object=SKU"])
    assert blank.fields("a") == own


def test_a_field_may_stand_on_any_row_but_not_differ(blank, capsys):
    add(blank, "path,object,Price,Side\nimg/p0.png,a,,front\nimg/p1.png,a,1.50,back\n")
    assert blank.fields("a") == {"Price": "1.50"} and "'Side' is not kept for 'a'" in capsys.readouterr().err


def test_a_dataframes_whole_numbers_stay_whole(blank):
    blank.add(pd.DataFrame({"path": ["img/p0.png", "img/p1.png"], "object": ["a", "b"], "EAN": [7310865004161, None]}))
    assert [blank.fields(name) for name in "ab"] == [{"EAN": "7310865004161"}, {}]


def test_what_excel_has_spoiled_is_named(blank, capsys):
    for name, cause in [("7.31087E+12", "digits Excel has dropped"), ("#N/A", "error of a formula")]:
        with pytest.raises(InputError, match=cause):
            add(blank, f"path,object\nimg/p0.png,{name}\nimg/p1.png,{name}\n")
    add(blank, "path;object;EAN\nimg/p0.png;a;7,31087E+12\n")
    assert "'EAN' has long numbers" in capsys.readouterr().err


def sheet(*rows):
    return "path,category,object\n" + "".join(f"{row}\n" for row in rows)


def test_adding_it_again_moves_objects_to_their_new_categories(blank):
    add(blank, sheet("img/p0.png,juice,a", "img/p1.png,milk,b", "img/p2.png,,c"))
    files = [save(Path(f"photos/{shot}.png"), photograph(0, shot)) for shot in range(10)]
    blank.calibrate(pd.DataFrame({"path": files, "object": "a"}), 0.5)
    Path("img").rename("moved")
    done = add(blank, sheet("moved/p0.png,milk,a", "moved/p1.png,dairy,b", "moved/p2.png,tea,c"))
    assert done["updated_objects"] == ["a", "b", "c"] and done["already_there"] == 3
    assert blank.objects() == {"a": "milk", "b": "dairy", "c": "tea"} and blank.summary()["calibration"] == "current"
    add(blank, sheet("moved/p3.png,tea,a", "moved/p1.png,dairy,b", "moved/p2.png,tea,c"), replace=True)
    assert blank.objects()["a"] == "tea" and sources(blank) == {"a": ["p3"], "b": ["p1"], "c": ["p2"]}


def test_the_same_name_in_another_sheets_category_stays_another_object(blank):
    add(blank, sheet("img/p0.png,cup,1", "img/p1.png,dog,2"))
    add(blank, sheet("img/p2.png,dog,1"))
    assert blank.objects() == {"1": "cup", "2": "dog", "dog/1": "dog"}
    add(blank, sheet("img/p2.png,wolf,1"))
    assert blank.objects() == {"1": "cup", "2": "dog", "wolf/1": "wolf"}


def test_replace_leaves_the_sheets_objects_with_its_images_alone(blank):
    add(blank, sheet("img/p0.png,,a", "img/p1.png,,b", "img/p2.png,,b", "img/p3.png,,c"))
    swapped = sheet("img/p1.png,,a", "img/p0.png,,b")
    with pytest.raises(InputError, match="cannot be two objects"):
        add(blank, swapped)
    done = add(blank, swapped, replace=True)
    assert [done[key] for key in ("added", "replaced", "removed")] == [0, 2, 1]
    assert sources(blank) == {"a": ["p1"], "b": ["p0"], "c": ["p3"]}
    with pytest.raises(InputError, match="cannot be two objects"):
        add(blank, sheet("img/p3.png,,a"), replace=True)
    save(Path("img/p1.png"), studio(9))
    Path("img/p3.png").write_text("a copy that broke off")
    add(blank, sheet("img/p1.png,,a", "img/p3.png,,c", "img/p4.png,,c"), replace=True)
    assert sources(blank) == {"a": ["p1"], "b": ["p0"], "c": ["p3", "p4"]}
    assert blank.identify(photograph(9))[0].object == "a"
