"""One real server answers all these tests: ``discnn serve`` on an export, with only the packages that it lists."""

import io
import re
import shutil
import socket
import subprocess
import sys
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import httpx2
import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image

import cli
from discnn.gallery import server
from discnn.gallery.answers import Detection
from discnn.gallery.api import Gallery
from discnn.gallery.server import uploads
from discnn.gallery.storage import transaction
from tests.discnn.gallery.server.served import MARKUP, encoded
from tests.discnn.gallery.shelves import scene, stand_in
from tests.discnn.gallery.shop import photograph
from tests.toys import contents

ONLY_THESE_PACKAGES = """
import sys
from importlib.machinery import PathFinder

find, absent = PathFinder.find_spec, {absent}
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
import cli

cli.main()
"""


def not_installed_by(requirements):
    """The modules of this environment that an installation of only these packages would lack."""
    installed, waiting = {"discnn"}, list(requirements)
    while waiting:
        if (name := canonicalize_name(Requirement(waiting.pop()).name)) not in installed:
            installed.add(name)
            needs = map(Requirement, requires(name) or ())
            waiting += [one.name for one in needs if not one.marker or one.marker.evaluate({"extra": ""})]
    owners = packages_distributions()
    absent = {name for name in owners if installed.isdisjoint(map(canonicalize_name, owners[name]))}
    return absent - sys.stdlib_module_names - {"cli", "discnn", "eval", "pairs"}


@pytest.fixture(scope="module")
def exported(trained, toys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    gallery = Gallery(folder / "gallery", trained.folder)
    for name, toy in {MARKUP: "red/red0", "green": "green/green0", "blue": "blue/blue0"}.items():
        gallery.add(toys / toy / "0.png", object=name)
    gallery.train(steps=30, close_scenes=40, wide_scenes=16)
    gallery.export(folder / "export")
    return folder / "export"


@pytest.fixture(scope="module")
def client(exported):
    absent = not_installed_by((exported / "requirements.txt").read_text().split())
    assert "torch" in absent
    arguments = [sys.executable, "-c", ONLY_THESE_PACKAGES.format(absent=absent), "serve", exported, "--port", "0"]
    arguments += ["--allow-host", "shop.example", "--edit"]
    with subprocess.Popen(arguments, cwd=Path(cli.__file__).parent, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"To edit, open (http://\S+)#token=(\w+)", said)):
                said += (line := process.stderr.readline())
                assert line, said
            with httpx2.Client(base_url=address[1], timeout=60, trust_env=False) as client:
                client.as_editor = {"authorization": f"Bearer {address[2]}"}
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in (log := process.stderr.read()), log


def test_uploads_get_the_answers_of_identify_and_change_nothing(client, exported, toys):
    before, paths = contents(exported), [toys / "red/red0/0.png", toys / "blue/blue0/2.png"]
    got = client.post("/identify?k=2", files=[("image", (path.name, path.read_bytes())) for path in paths]).json()
    wanted = Gallery(exported).identify(paths, k=2)
    for candidate in (candidate for one in wanted for candidate in one["candidates"]):
        candidate["source"] = "0.png"
    assert got == [one | {"path": path.name} for one, path in zip(wanted, paths, strict=True)]
    assert got[0]["object"] == MARKUP and len(got[0]["candidates"]) == 2
    assert contents(exported) == before


def test_uploads_get_the_detections_of_detect(client, exported, tmp_path):
    Image.fromarray(photograph(0)).save(path := tmp_path / "row.png")
    got = client.post("/detect", files={"image": (path.name, path.read_bytes())}, data={"intrinsics": "90,90,48,48"})
    [wanted] = Gallery(exported).detect(path, (90, 90, 48, 48))
    for candidate in (candidate for one in wanted.detections for candidate in one.candidates):
        candidate["source"] = "0.png"
    assert wanted.intrinsics and got.json() == [wanted | {"path": "row.png"}]


def test_detections_tell_no_paths(shop, monkeypatch):
    found = {"box": [0, 0, 9, 9], "object": "p0", "known": True, "candidates": [{"source": "/secret/p0.png"}]}
    stand_in(monkeypatch, lambda *_: [Detection(found)])
    reply = TestClient(server.create_app(shop)).post("/detect", **file(encoded(NOISE)))
    assert reply.json()[0]["detections"][0]["candidates"] == [{"source": "p0.png"}] and "/" not in reply.text


def test_an_export_is_edited_with_the_printed_token_and_says_that_it_cannot_train(client, exported):
    added = file(encoded(NOISE, "PNG")) | {"data": {"object": "noise", "new": True}}
    assert client.post("/edit/views", **added).status_code == 401
    assert client.post("/edit/views", **added, headers=client.as_editor).is_success and "noise" in Gallery(exported)
    assert client.post("/edit/undo", headers=client.as_editor).is_success and "noise" not in Gallery(exported)
    refusal = client.post("/edit/training", headers=client.as_editor)
    assert refusal.status_code == 501 and "needs torch" in refusal.text


def test_an_untrained_gallery_names_the_command_and_no_path(shop):
    refusal = TestClient(server.create_app(shop)).post("/detect", **file(encoded(NOISE, "PNG")))
    assert refusal.status_code == 409 and refusal.json()["detail"].endswith("Run: discnn gallery train GALLERY")


@pytest.mark.parametrize("format", ["JPEG", "TIFF", "HEIF"])
def test_boxes_and_the_preview_are_both_upright(shop, monkeypatch, format):
    stand_in(monkeypatch)
    served, upright = TestClient(server.create_app(shop)), scene([("p0", (20, 30, 60, 100))])
    (exif := Image.Exif())[0x0112] = 6
    upload = file(encoded(Image.fromarray(np.rot90(upright)), format, exif=exif.tobytes()))
    [found] = served.post("/detect?intrinsics=300,300,160,100", **upload).json()
    assert found["size"] == [320, 200] and found["counts"] == {"p0": 1} and found["intrinsics"] == [300, 300, 160, 100]
    assert found["detections"][0]["box"] == pytest.approx([20, 30, 60, 100], abs=2)
    preview = Image.open(io.BytesIO(served.post("/preview", **upload).content))
    assert preview.format == "JPEG" and np.abs(np.asarray(preview, float) - upright).mean() < 8


@pytest.mark.parametrize("route", ["/identify", "/detect"])
def test_intrinsics_are_numbers_and_never_a_file_of_the_server(shop, monkeypatch, tmp_path, route):
    stand_in(monkeypatch)
    (lens := tmp_path / "camera.json").write_text('{"K": [60, 0, 32, 0, 60, 32, 0, 0, 1]}')
    served, upload = TestClient(server.create_app(shop)), file(encoded(NOISE, "PNG"))
    for good in ("60, 60, 32, 32", "[[60, 0, 32], [0, 60, 32], [0, 0, 1]]"):
        assert served.post(route, **upload, data={"intrinsics": good}).status_code == 200
    for bad in (str(lens), "1,2,3", "nan,1,1,1", "-60,60,32,32", "0.9,0.9,0.5,0.5"):
        refusal = served.post(route, **upload, data={"intrinsics": bad})
        assert refusal.status_code == 422 and "intrinsics" in refusal.text and "/" not in refusal.text


def test_a_phones_upload_is_turned_upright_whatever_its_name(client, toys):
    upright = Image.open(toys / "green/green0/1.png")
    (exif := Image.Exif())[0x0112] = 6
    sent = encoded(upright, "PNG"), encoded(upright.rotate(90), "WEBP", lossless=True, exif=exif)
    first, second = client.post("/identify", files=[("image", ("blob", data)) for data in sent]).json()
    assert first == second


def test_the_other_routes(client, exported, toys):
    assert client.get("/health").json() == {"status": "ok", "objects": 3, "views": 3}
    assert sorted(client.get("/objects").json()["names"]) == [MARKUP, "blue", "green"]
    thumbnail = Image.open(io.BytesIO(client.get(f"/views/{Gallery(exported).views('green')[0].id}").content))
    assert np.abs(np.asarray(thumbnail, float) - Image.open(toys / "green/green0/0.png")).mean() < 25
    assert [client.get(f"/views/{view}").status_code for view in (99, 10**30, "x")] == [404, 422, 422]
    assert {client.request(method, "/objects").status_code for method in ("POST", "PUT", "DELETE")} == {405}


def test_only_this_machine_is_served_by_default(client):
    assert client.base_url.host == "127.0.0.1"  # the server prints the address that its socket has
    statuses = [client.get("/health", headers={"host": host}).status_code for host in ("other.example", "shop.example")]
    assert statuses == [403, 200]


def file(data, field="image"):
    return {"files": {field: ("shot.jpg", data)}}


def streamed(megabytes):
    """A form that does not declare its length."""
    yield b'--b\r\nContent-Disposition: form-data; name="image"; filename="shot.jpg"\r\n\r\n'
    yield from [bytes(10**6)] * megabytes


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
FORM = {"headers": {"content-type": "multipart/form-data; boundary=b"}}
BAD_UPLOADS = {
    "text": (lambda: file(b"no picture"), 415, "shot.jpg (not an image)"),
    "empty": (lambda: file(b""), 415, "shot.jpg (not an image)"),
    "cut short": (lambda: file(encoded(NOISE, "JPEG")[:1500]), 415, "truncated"),
    "a format for printers": (lambda: file(encoded(NOISE, "EPS")), 415, "it is EPS"),
    "too many bytes": (lambda: file(bytes(uploads.MOST_BYTES)), 413, "32 MB"),
    "too many undeclared bytes": (lambda: FORM | {"content": streamed(33)}, 413, "32 MB"),
    "too many pixels": (lambda: file(encoded(Image.new("1", (9000, 8000)), "PNG")), 413, "9000 x 8000"),
    "too long a side": (lambda: file(encoded(Image.new("1", (1, 70_000)), "PNG")), 413, "65,535 a side"),
    "far too many pixels": (lambda: file(b"P5 20000 20000 255 "), 415, "more than 250,000,000 pixels"),
    "too many files": (lambda: {"files": [("image", ("a.png", b"a"))] * 17}, 400, "16"),
    "another field": (lambda: file(encoded(NOISE, "PNG"), "photo"), 400, 'field "image"'),
    "a path for a file": (lambda: {"data": {"image": "shot.jpg"}}, 400, 'field "image"'),
    "no form": (lambda: {"content": encoded(NOISE, "PNG")}, 400, 'field "image"'),
    "a broken form": (lambda: FORM | {"content": b"not a form"}, 400, "multipart"),
    "no candidates": (lambda: file(encoded(NOISE, "PNG")) | {"params": {"k": 0}}, 422, "greater than or equal to 1"),
}


@pytest.mark.parametrize("case", BAD_UPLOADS)
def test_a_bad_upload_is_refused_with_its_cause_and_the_server_lives_on(client, case):
    request, status, cause = BAD_UPLOADS[case]
    refusal = client.post("/identify", **request())
    assert refusal.status_code == status and cause in str(refusal.json()["detail"])
    assert "upload-" not in refusal.text
    assert client.post("/identify", **file(encoded(NOISE, "PNG"))).status_code == 200


def test_a_mounted_server_follows_the_gallery_and_says_when_it_is_empty(exported, toys, tmp_path):
    shutil.copytree(exported, tmp_path / "copy")
    (app := FastAPI()).mount("/shop", server.create_app(Gallery(tmp_path / "copy")))
    served, other = TestClient(app, base_url="http://testserver/shop"), Gallery(tmp_path / "copy")
    upload = file((toys / "red/red0/0.png").read_bytes())
    assert served.post("/identify", **upload).json()[0]["object"] == MARKUP
    other.remove(MARKUP, "blue")
    assert served.post("/identify", **upload).json()[0]["object"] == "green"
    other.remove("green")
    refusal = served.post("/identify", **upload)
    assert refusal.status_code == 503 and "has no objects" in refusal.json()["detail"]


@pytest.mark.parametrize(
    ("name", "identity", "told"),
    [
        ("google/siglip", "google/siglip", "google/siglip"),
        ("secret/run", "0a1b", "run"),
        ("/secret/model", "/secret/model", "model"),
        (r"C:\secret\model", r"C:\secret\model", "model"),
    ],
)
def test_no_path_of_a_model_is_told(shop, name, identity, told):
    with transaction(shop.folder, write=True) as store:
        store.set("model", {"name": name, "identity": identity})
    assert TestClient(server.create_app(shop)).get("/objects").json()["model"] == told


@pytest.mark.parametrize("lost", ["codes.f16", "model.onnx", "gallery.sqlite", "*"])
def test_only_the_log_tells_where_a_broken_gallery_is(shop, caplog, lost):
    served = TestClient(server.create_app(Gallery(shop.folder)))
    for path in shop.folder.glob(lost):
        path.unlink()
    replies = [served.post("/identify", **file(encoded(NOISE, "PNG")))]
    replies += [served.get(route) for route in ("/", "/about", "/health", "/objects", "/views/1")]
    assert replies[0].status_code == 503 and str(shop.folder) in caplog.text
    assert not any(shop.folder.parent.name in reply.text for reply in replies)


def test_a_phones_64_megapixels_are_answered(client):
    assert client.post("/identify", **file(encoded(Image.new("L", (9280, 6944)), "JPEG"))).status_code == 200


def test_a_taken_port_a_wrong_folder_and_missing_packages_are_explained(command, exported, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, err = command("serve", exported, "--port", taken.getsockname()[1])
    assert code == 2 and "Change --host or --port" in err
    code, _, err = command("serve", tmp_path / "typo")
    assert code == 2 and "is not a gallery" in err and not (tmp_path / "typo").exists()
    monkeypatch.delitem(sys.modules, server.__name__)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    code, _, err = command("serve", exported)
    assert code == 2 and "pip install fastapi uvicorn python-multipart" in err
