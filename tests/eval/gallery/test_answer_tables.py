import csv
import io

import openpyxl
import pytest

from discnn.gallery.answers import Detection
from tests.discnn.gallery.shelves import find_colours, scene, stand_in, write_video
from tests.discnn.gallery.shop import new_gallery, photograph, studio
from tests.toys import save

FIELDS = {"Name": "=1+1", "Barcode": "0012345", "Shop": "Bäckerei, 東京"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return new_gallery(tmp_path_factory.mktemp("tables") / "shop", range(4))


def rows(command, *arguments):
    code, out, said = command(*arguments, "--csv")
    assert code == 0 and out.startswith("\ufeff"), said
    return list(csv.DictReader(io.StringIO(out[1:], newline="")))


def test_identify_keeps_a_manifests_order_and_cells(shop, tmp_path, command):
    for seed in (0, 1):
        save(tmp_path / f"{seed}.png", photograph(seed))
    typed = [
        ["File", "Object", "Note", "x0", "y0", "x1", "y1"],
        ["1.png", "007", "@home", "2", "2", "96", "96"],
        ["gone.png", "008", "", "0", "0", "9", "9"],
        ["0.png", "009", "1,50", "0", "0", "96", "96"],
        ["1.png", "010", "", "0", "0", "96", "96"],
    ]
    (tmp_path / "asked.csv").write_text("\n".join(map(";".join, typed)))
    found = rows(command, "identify", shop.folder, tmp_path / "asked.csv", "--column", "path=File")
    typed[0][1], typed[1][2] = "Object (input)", "'@home"
    assert [[row[header] for header in typed[0]] for row in found] == typed[1:]
    assert [row["object"] for row in found] == ["p1", "", "p0", "p1"] and "not be read" in found[1]["reason"]
    (tmp_path / "asked.txt").write_text("1.png\n0.png\n")
    assert [answer.object for answer in shop.identify(tmp_path / "asked.txt")] == ["p1", "p0"]


def test_a_videos_rows_have_its_cells_and_their_times(shop, tmp_path, command):
    save(tmp_path / "a.png", photograph(0))
    write_video(tmp_path / "clip.avi", [photograph(1)] * 20)
    (tmp_path / "asked.csv").write_text("path,Aisle\nclip.avi,9\na.png,3\n")
    found = rows(command, "identify", shop.folder, tmp_path / "asked.csv", "--fps", 1, "--out", tmp_path / "page.html")
    assert [[row[key] for key in ("path", "Aisle", "frame", "time", "object")] for row in found] == [
        ["clip.avi", "9", "0", "0.0", "p1"],
        ["clip.avi", "9", "10", "1.0", "p1"],
        ["a.png", "3", "", "", "p0"],
    ]
    assert "could not be read" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_detect_gives_fields_as_text_in_the_terminal_the_tables_and_the_page(shop, tmp_path, command, monkeypatch):
    stand_in(monkeypatch, lambda *given: [Detection(one, fields=FIELDS) for one in find_colours(*given)])
    save(tmp_path / "shelf.png", scene([("other", [5, 5, 50, 50]), ("p1", [60, 10, 90, 70]), ("p0", [1, 99, 4, 103])]))
    save(tmp_path / "empty.png", scene([]))
    (tmp_path / "asked.csv").write_text("path,Shop\nshelf.png,Ghent\nempty.png,Liège\n", encoding="cp1252")
    asked = ("detect", shop.folder, tmp_path / "asked.csv", "--encoding", "cp1252", "--xlsx", tmp_path / "found.xlsx")
    keys = ("Shop", "object", "known", "x0", "Name", "Barcode", "Shop (catalogue)")
    assert [[row[key] for key in keys] for row in rows(command, *asked)] == [
        ["Ghent", "p1", "True", "60.0", "'=1+1", "0012345", "Bäckerei, 東京"],
        ["Ghent", "p0", "False", "5.0", "", "", ""],
        ["Liège", "", "", "", "", "", ""],
    ]
    assert "1  p1  Name: =1+1  Barcode: 0012345" in command(*asked, "--out", tmp_path / "page.html")[1]
    assert "Barcode: 0012345" in (tmp_path / "page.html").read_text(encoding="utf-8")
    book = openpyxl.load_workbook(tmp_path / "found.xlsx")
    cells = {header.value: (cell.value, cell.data_type) for header, cell, *_ in book.active.columns}
    assert [cells[key] for key in ("Name", "Barcode", "x0")] == [("=1+1", "s"), ("0012345", "s"), (60, "n")]
    book.save(tmp_path / "found.xlsx")
    assert "did not write it" in command(*asked)[2] and "Keep one" in command(*asked, "--csv", "--json")[2]


def test_identify_gives_a_catalogues_fields_everywhere_and_tells_photographs_apart(tmp_path, command):
    save(tmp_path / "studio.png", studio(0))
    (tmp_path / "catalogue.csv").write_text('path,object,Name,Price\nstudio.png,007,"<b>Milk\n1 l",1.50\n')
    (gallery := new_gallery(tmp_path / "shop", [1])).add(tmp_path / "catalogue.csv")
    for folder in ("monday", "friday"):
        save(tmp_path / f"photos/{folder}/017.png", photograph(0))
    out = command("identify", gallery.folder, tmp_path / "photos", "--out", tmp_path / "page.html")[1]
    assert out.count("Name: <b>Milk\\n1 l  Price: 1.50\n") == 2
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert (
        "Name: &lt;b&gt;Milk" in page and "<figcaption>monday/017.png" in page and "<figcaption>friday/017.png" in page
    )
    first = rows(command, "identify", gallery.folder, tmp_path / "photos")[0]
    assert [first[key] for key in ("object", "Name", "Price")] == ["007", "<b>Milk\n1 l", "1.50"]
