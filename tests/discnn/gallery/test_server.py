"""One real server answers all these tests: ``discnn serve`` on an export, with only the packages that it lists."""

import io
import os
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
from playwright.sync_api import expect, sync_playwright
from scipy.spatial.transform import Rotation

import cli
from discnn.gallery import server
from discnn.gallery.api import Gallery
from discnn.gallery.storage import transaction
from tests.toys import contents

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & </script> mjölk"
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
    gallery.export(folder / "export")
    return folder / "export"


@pytest.fixture(scope="module")
def client(exported):
    absent = not_installed_by((exported / "requirements.txt").read_text().split())
    assert "torch" in absent
    arguments = [sys.executable, "-c", ONLY_THESE_PACKAGES.format(absent=absent), "serve", exported, "--port", "0"]
    arguments += ["--allow-host", "shop.example"]
    with subprocess.Popen(arguments, cwd=Path(cli.__file__).parent, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"Serving .* at (http://\S+)", said)):
                said += (line := process.stderr.readline())
                assert line, said
            with httpx2.Client(base_url=address[1], timeout=60, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in (log := process.stderr.read()), log


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_uploads_get_the_answers_of_identify_and_change_nothing(client, exported, toys):
    before, paths = contents(exported), [toys / "red/red0/0.png", toys / "blue/blue0/2.png"]
    got = client.post("/identify?k=2", files=[("image", (path.name, path.read_bytes())) for path in paths]).json()
    wanted = Gallery(exported).identify(paths, k=2)
    for candidate in (candidate for one in wanted for candidate in one["candidates"]):
        candidate["source"] = "0.png"
    assert got == [one | {"path": path.name} for one, path in zip(wanted, paths, strict=True)]
    assert got[0]["object"] == MARKUP and len(got[0]["candidates"]) == 2
    assert contents(exported) == before


def test_a_phones_upload_is_turned_upright_whatever_its_name(client, toys):
    upright = Image.open(toys / "green/green0/1.png")
    (exif := Image.Exif())[0x0112] = 6
    uploads = encoded(upright, "PNG"), encoded(upright.rotate(90), "WEBP", lossless=True, exif=exif)
    first, second = client.post("/identify", files=[("image", ("blob", data)) for data in uploads]).json()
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
    "too many bytes": (lambda: file(bytes(server.MOST_BYTES)), 413, "32 MB"),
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
    assert "upload.png" not in refusal.text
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
    replies += [served.get(route) for route in ("/", "/health", "/objects", "/views/1")]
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
    monkeypatch.delitem(sys.modules, "discnn.gallery.connections")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    code, _, err = command("serve", exported)
    assert code == 2 and "pip install fastapi uvicorn python-multipart" in err


def drop(page, name, data):
    carried = page.evaluate_handle(
        """([name, bytes]) => {
            const carried = new DataTransfer();
            carried.items.add(new File([new Uint8Array(bytes)], name));
            return carried;
        }""",
        [name, list(data)],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": carried})


def test_a_dropped_photograph_shows_its_answer_in_chromium(client, toys):
    if not (chromium := os.environ.get("DISCNN_TEST_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("chromium is not on PATH, and DISCNN_TEST_CHROMIUM is not set")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(str(client.base_url))
        expect(page.locator("#about")).to_contain_text("3 objects")

        drop(page, "<b>toy</b>.png", (toys / "red/red0/0.png").read_bytes())
        expect(page.locator("#name")).to_have_text(MARKUP)
        expect(page.locator("#photograph")).to_contain_text("<b>toy</b>.png")
        expect(page.locator("#best img")).to_have_js_property("naturalWidth", 24)
        assert page.locator("#answer img").count() == 4 and "ran" not in page.title()

        drop(page, "notes.txt", b"no picture")
        expect(page.locator("#status")).to_contain_text("notes.txt (not an image)")
        expect(page.locator("#answer")).to_be_hidden()

        page.set_input_files("#camera", toys / "green/green0/0.png")
        expect(page.locator("#name")).to_have_text("green")

        turn = Rotation.random(random_state=0)
        drawn = "q => axes(q).map(line => [line.getAttribute('stroke'), line.getAttribute('d')])"
        lines = dict(page.evaluate(drawn, np.roll(turn.as_quat(), 1).tolist()))
        tips = [lines[colour].split("l")[1].split() for colour in page.evaluate("AXES")]
        assert np.array(tips, float) == pytest.approx(36 * turn.apply(np.eye(3))[:, :2])
        assert not errors
