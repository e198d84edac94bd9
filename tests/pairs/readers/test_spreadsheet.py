import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairs.errors import InputError
from pairs.io.tables import UnknownEncoding, parse_table, write_table
from pairs.readers import read_source
from pairs.readers.options import Options
from pairs.schemes import make_pairs
from tests.toys import inspect, save

CLEAN = "path,category,object,azimuth\nimg/a.png,NA,007,22.5\nimg/b.png,café,8,-45\n"
CLEAN += "img/杯.png,NA,007,45\nimg/я.png,NA,7,0\n"
SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";").replace("22.5", "22,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "header case and spaces": CLEAN.replace("path,category", " Path , CATEGORY "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "title": "Rig 2, shot in May\nsep=,\n" + CLEAN,
    "backslashes": CLEAN.replace("/", "\\"),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("img/b", CLEAN.splitlines()[0] + "\nimg/b"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "degree signs": CLEAN.replace("22.5", "22.5°"),
}


def read(folder, text, encoding="utf-8"):
    (folder / "m.csv").write_bytes(text.encode(encoding))
    return read_source(folder / "m.csv")


def test_text_stays_text(tmp_path):
    first = read(tmp_path, CLEAN).manifest.iloc[0]
    assert first[["path", "category", "object", "azimuth"]].tolist() == [f"{tmp_path}/img/a.png", "NA", "007", 22.5]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_saved_form_reads_as_the_clean_file(tmp_path, command, form):
    pd.testing.assert_frame_equal(read(tmp_path, SAVED_AS[form]).manifest, read(tmp_path, CLEAN).manifest)
    answers = []
    for text in (CLEAN, SAVED_AS[form]):
        read(tmp_path, text)
        answers.append([json.loads(command(name, tmp_path / "m.csv", "--json")[1]) for name in ("inspect", "pairs")])
    assert answers[0] == answers[1]
    assert (answers[0][0]["objects"], answers[0][1]) == (3, {"labels": 1, "pairs": 1, "images": 4})


def test_users_map_their_own_column_names(tmp_path, command):
    read(tmp_path, CLEAN)
    clean = command("pairs", tmp_path / "m.csv", "--json")
    (tmp_path / "m.csv").write_text(CLEAN.replace("path", "File Name").replace("object", "SKU"), encoding="utf-8")
    arguments = "pairs", tmp_path / "m.csv", "--json", "--column", "path=file name", "--column"
    assert command(*arguments, "object=SKU") == clean
    assert "no column called 'ean'" in command(*arguments, "object=EAN")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,category\na.png,cup\n", "no column called 'path'"),
        ("path,category\n", "no rows"),
        ("path,object,Object\na.png,1,2\n", "more than one column called object"),
        ("path,azimuth\na.png,22,5\n", "row 2: more cells"),
        ('path,category\na.png,"cup\nb.png,dog\n', "row 2.*quotation"),
        ("path,azimuth\n\na.png,left\n", r"row 3 \('left'\): azimuth must be a number"),
        ('path,frame\na.png,"1,000"\n', "frame must be a whole number"),
        ("path,elevation\na.png,120\n", "-90 to 90"),
        ("path,split\na.png,holdout\n", "the split must be one of"),
        ("path,category\n,cup\n", "row 2: the path is empty"),
        ("path,category\na.png,cup\na.png,dog\n", "row 3.*an earlier row"),
        ("path,category,object\na.png,cup,1\nb.png,dog,1\nc.png,,1\n", "c.png"),
    ],
)
def test_an_ambiguous_file_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(("encoding", "word"), [("cp1252", "crème"), ("cp1251", "сок"), ("cp932", "牛乳")])
def test_an_encoding_that_the_file_does_not_state_is_not_guessed(tmp_path, encoding, word):
    with pytest.raises(UnknownEncoding, match="CSV UTF-8") as refused:
        read(tmp_path, f"path;category\r\na.png;{word}\r\n", encoding)
    assert refused.value.readings[encoding] == word
    assert read_source(tmp_path / "m.csv", options=Options(encoding=encoding)).manifest["category"][0] == word
    with pytest.raises(InputError, match="give an encoding such as"):
        read_source(tmp_path / "m.csv", options=Options(encoding="base64"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text_reads_as_the_clean_file(tmp_path, encoding):
    (tmp_path / "m.txt").write_bytes(("\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n")).encode(encoding))
    pd.testing.assert_frame_equal(read_source(tmp_path / "m.txt").manifest, read(tmp_path, CLEAN).manifest)


def test_extra_columns_are_kept_and_near_misses_are_pointed_out(tmp_path):
    source = read(tmp_path, "path,catagory,shelf\na.png,cup,03\n")
    assert source.manifest["shelf"].tolist() == ["03"]
    assert len(source.problems) == 1 and "rename it 'category'" in source.problems[0]


def test_inspect_lists_problems_and_still_counts(tmp_path):
    rows = ["a.png,cup,1,train", "b.png,cup,1,test", "c.png,Cup,2,train", "d.png,Cup,3,train"]
    read(tmp_path, "path,category,object,split\n" + "\n".join(rows))
    found = inspect(tmp_path / "m.csv")
    assert found["images"] == 4
    for cause in ("one object", "letter case", "two splits", "a.png (No such file"):
        assert any(cause in problem for problem in found["problems"]), cause


@given(st.text("=+-@'\",;a1 é", min_size=1, max_size=6).filter(lambda text: text == text.strip()))
def test_written_text_comes_back_and_is_no_formula(tmp_path_factory, text):
    file = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(pd.DataFrame({"path": ["a"], "note": [text]}), file)
    assert parse_table(file.read_text(encoding="utf-8"), file, "path")["note"].tolist() == [text]
    cell = pd.read_csv(file, dtype=str, keep_default_na=False)["note"][0]
    assert cell[0] not in "=+-@" or cell[1:].isdigit()


def test_slips_that_would_tear_an_object_are_caught(tmp_path):
    with pytest.raises(InputError, match=r"row 3, 5.*merged cells"):
        read(tmp_path, "path,object\na.png,x\nb.png,\nc.png,y\nd.png,\n")
    rows = "path,category,object\na.png,cup,x\nb.png,dog,x\nc.png,cup,y\nd.png,dog,z\ne.png,dog,\n"
    blank, spread = read(tmp_path, rows).problems
    assert "row 6" in blank and "more than one category" in spread
    read(tmp_path, "path,sequence,split\na.png,take1,train\nb.png,take1,test\n")
    assert "take1" in inspect(tmp_path / "m.csv", decode=False)["problems"][0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [("Step", "6 4 2"), ("Camera", "iPhone13 iPhone13 D800"), ("Background", "white white -"), ("Rotation", "0 15 30")],
)
def test_a_users_own_column_with_a_name_of_ours_changes_no_pair(tmp_path, name, cells):
    source = read(tmp_path, f"path,object,{name}\n" + "\n".join(f"{n}.png,a,{c}" for n, c in enumerate(cells.split())))
    pairs = make_pairs(source.manifest, source.scheme)
    assert sorted(zip(pairs.left, pairs.right, strict=True)) == [(0, 1), (0, 2), (1, 2)]
    assert len(source.problems) == 1 and name.lower() in source.problems[0]


def test_merged_cells_are_noticed_in_either_column(tmp_path):
    def sheet(*cells):
        return "path,category,object\n" + "\n".join(f"{n}.png,{cell}" for n, cell in enumerate(cells))

    with pytest.raises(InputError, match="merged cells"):
        read(tmp_path, sheet("cup,1", "cup,", "dog,1", "dog,"))
    assert "merged cells" in read(tmp_path, sheet("cup,a", ",b", "dog,c", ",d")).problems[0]


def test_a_path_finds_its_folder_however_the_accent_is_stored(tmp_path):
    file = save(tmp_path / "cafe\u0301/a.png")
    assert file.samefile(read(tmp_path, "path\ncafé/a.png").manifest["path"][0])
