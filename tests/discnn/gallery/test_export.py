import json
import shutil
import subprocess
import sys

import pytest

from discnn.gallery.api import Gallery
from discnn.gallery.export import REQUIREMENTS
from pairs.errors import InputError
from tests.discnn.gallery.shop import STORED, embeddings, photograph_folder, state, studio
from tests.toys import contents

# Only what the export's requirements.txt would install can be imported.
BARE = """
import re, sys
from importlib.metadata import packages_distributions, requires
plain = lambda name: re.match(r"[\\w.-]+", name)[0].lower().replace("_", "-")
wanted, modules = sys.argv.pop(1).split(), packages_distributions()
installed = {plain(name) for names in modules.values() for name in names}
for name in wanted:
    wanted += {plain(one) for one in requires(name) or () if "extra" not in one} & installed - set(wanted)
absent = {module for module, names in modules.items() if not {*wanted, "discnn"} & set(map(plain, names))}
assert "torch" in absent and "torch" not in sys.modules
class Without:
    def find_spec(name, *_):
        if name in absent - sys.stdlib_module_names - {"cli", "discnn", "eval", "pairs"}:
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Without)
import cli
cli.main()
"""


def test_an_export_answers_the_same_with_only_its_requirements(tmp_path, command):
    gallery, out = Gallery(shutil.copytree(STORED, tmp_path / "gallery")), tmp_path / "out"
    photos = photograph_folder(tmp_path / "photos", range(4), [0])
    assert command("export", gallery.folder, "--out", out)[0] == 0 and state(out) == state(gallery.folder)
    expected = gallery.identify(photos)
    shutil.rmtree(gallery.folder)
    assert (out / "requirements.txt").read_text().split() == list(REQUIREMENTS)
    arguments = [sys.executable, "-c", BARE, " ".join(REQUIREMENTS), "identify", out, photos, "--json"]
    ended = subprocess.run(arguments, capture_output=True, text=True)
    assert not ended.returncode, ended.stderr
    assert json.loads(ended.stdout) == expected and "rotation" in expected[2]


@pytest.mark.parametrize(("most_exact", "is_listed"), [(4, False), (3, True)])
def test_an_export_lists_faiss_if_its_search_needs_it(shop, tmp_path, monkeypatch, most_exact, is_listed):
    monkeypatch.setattr("discnn.gallery.export.MOST_EXACT", most_exact)
    shop.export(tmp_path / "out")
    assert ("faiss-cpu" in (tmp_path / "out/requirements.txt").read_text().split()) == is_listed


def test_an_export_overwrites_nothing_and_a_failed_one_leaves_nothing(shop, tmp_path):
    before = contents(photograph_folder(tmp_path / "taken", [0], [0]))
    with pytest.raises(InputError, match="not an empty folder"):
        shop.export(tmp_path / "taken")
    (shop.folder / "model.onnx").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        shop.export(tmp_path / "out")
    assert contents(tmp_path / "taken") == before and {one.name for one in tmp_path.iterdir()} == {"shop", "taken"}


def test_no_paths_leaves_only_the_names_of_files(blank, tmp_path, command):
    blank.add(photograph_folder(tmp_path / "secret", range(2), [0]))
    assert command("export", blank.folder, "--out", tmp_path / "out", "--no-paths")[0] == 0
    assert [one.source for one in Gallery(tmp_path / "out").views()] == ["0.png"] * 2
    assert b"secret" not in (tmp_path / "out/gallery.sqlite").read_bytes()


def test_an_export_holds_nothing_of_a_removed_product(shop, tmp_path):
    shop.rename("p1", "withdrawn")
    row = embeddings(shop)[shop.views("withdrawn")[0].row].astype("<f2").tobytes()
    shop.remove("withdrawn")
    shop.export(out := tmp_path / "out")
    assert row in (shop.folder / "codes.f16").read_bytes() and state(out) == state(shop.folder)
    assert not any(secret in file.read_bytes() for file in out.iterdir() for secret in (row, b"withdrawn"))
    assert Gallery(out).add(studio(7), "p7")["added"] == 1 and Gallery(out).identify(studio(7))[0].object == "p7"
