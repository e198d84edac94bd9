"""The served page in Chromium, as a person uses it."""

import os
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from scipy.spatial.transform import Rotation

from discnn.gallery.api import Gallery
from discnn.gallery.server import training
from discnn.gallery.storage import transaction
from tests.discnn.gallery.server.served import MARKUP, SLOW_TRAINING, TOKEN, Running, encoded
from tests.discnn.gallery.shelves import scene, stand_in
from tests.discnn.gallery.shop import photograph, studio

SHELF = [("p0", (20, 30, 60, 100)), ("p0", (70, 30, 110, 100)), ("p1", (130, 40, 190, 120))]
SHELF += [("other", (220, 50, 280, 150)), ("p2", (5, 180, 12, 187))]  # an unknown product, and a doubtful box


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Its camera films the product p2."""
    if not (chromium := os.environ.get("DISCNN_TEST_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("chromium is not on PATH, and DISCNN_TEST_CHROMIUM is not set")
    (film := tmp_path_factory.mktemp("camera") / "film.mjpeg").write_bytes(encoded(studio(2), "JPEG", quality=95) * 2)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags += [f"--use-file-for-fake-video-capture={film}"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    with browser.new_page(viewport={"width": 390, "height": 800}) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        assert not errors and page.title() != "ran"


@pytest.fixture
def shop(shop):
    with transaction(shop.folder, write=True) as store:
        store.set_fields("p0", {"Name": MARKUP, "Price": "1.50", "Note" * 20: "word" * 40})
        store.set_fields("p1", {"Name": "Oat milk", "Price": "2.00"})
    return shop


def visit(page, url):
    page.goto(url)
    expect(page.locator("#about")).to_contain_text("The catalogue has")


def give(page, files, input="#file"):
    page.set_input_files(input, [{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])


def press(page, name):
    page.get_by_role("button", name=name).click()


def check_it_fits_320_pixels(page):
    page.set_viewport_size({"width": 320, "height": 640})
    wide = (
        "[...document.querySelectorAll('html, dialog[open]')].filter(one => one.scrollWidth > one.clientWidth).length"
    )
    assert page.evaluate(wide) == 0


def test_several_photographs_in_any_format_show_their_pictures_and_answers(page, shop):
    with Running(shop) as server:
        visit(page, server.url)
        files = {"<b>a</b>.tiff": encoded(studio(0), "TIFF"), "notes.txt": b"no", "b.heic": encoded(studio(1), "HEIF")}
        give(page, files)
        expect(page.locator(".name")).to_have_text([MARKUP, "Oat milk"])
        expect(page.locator(".file")).to_have_text(list(files))
        expect(page.locator("article .error")).to_contain_text("notes.txt (not an image)")
        expect(page.locator("dl").last.locator("dd")).to_have_text(["p1", "2.00"])
        for image in page.locator(".photograph img").all():
            expect(image).to_have_js_property("naturalWidth", 104)
        own, match = (page.locator(f"{side} img").first.bounding_box() for side in (".photograph", ".best"))
        assert own["y"] == match["y"] and own["x"] + own["width"] <= match["x"] and own["width"] > 150
        check_it_fits_320_pixels(page)
        assert page.get_by_role("button", name="new product").count() == 0 and page.locator("#tabs").is_hidden()

        carry = (
            "bytes => { const d = new DataTransfer(); d.items.add(new File([new Uint8Array(bytes)], 'c')); return d }"
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": page.evaluate_handle(carry, list(encoded(studio(3))))})
        expect(page.locator(".name").first).to_have_text("p3")
        page.get_by_label("Find and count all").check()
        expect(page.locator("#untrained")).to_contain_text("discnn gallery train")

        turn = Rotation.random(random_state=0)
        drawn = """async q => {
            const { axes, AXES } = await import('./page/marks.js');
            return AXES.map(colour => axes(q).find(line => line.getAttribute('stroke') === colour).getAttribute('d'));
        }"""
        tips = [line.split("l")[1].split() for line in page.evaluate(drawn, np.roll(turn.as_quat(), 1).tolist())]
        assert np.array(tips, float) == pytest.approx(36 * turn.apply(np.eye(3))[:, :2])


def test_a_correction_a_new_product_and_an_undo_outlast_a_restart(page, shop):
    files = {"side.png": encoded(photograph(7))}  # a side of p1 that the gallery has not seen
    with Running(shop, edit=True) as server:
        visit(page, server.url)
        expect(page.locator("#tabs")).to_be_visible()
        give(page, files)
        page.locator(".answer button").first.click()
        page.fill("#teach-search", "OAT")
        expect(page.locator("#teach-products button")).to_have_count(1)
        check_it_fits_320_pixels(page)
        page.click("#teach-products button")
        expect(page.locator(".name")).to_have_text("Oat milk")

        for number, seed in (("0042", 8), ("0043", 9)):
            files[number] = encoded(studio(seed))
            give(page, {number: files[number]})
            page.locator("article").first.get_by_role("button", name="new product").click()
            page.fill("#new-name", number)
            page.fill("#new-fields [name=Name]", f"Juice {seed}")
            press(page, "Add the product")
            expect(page.locator(".name").first).to_have_text(f"Juice {seed}")
        page.click("#undo")
        expect(page.locator("#about")).to_contain_text("5 products")
        expect(page.locator(".name")).to_have_count(3)

    with Running(Gallery(shop.folder), edit=True) as server:
        visit(page, server.url)
        give(page, dict(list(files.items())[:2]))
        expect(page.locator(".name")).to_have_text(["Oat milk", "Juice 8"])
        page.get_by_role("link", name="Catalogue").click()
        expect(page.locator("#products b")).to_have_text(["Juice 8", MARKUP, "Oat milk", "p2", "p3"])
        check_it_fits_320_pixels(page)
        press(page, "Oat milk")
        page.locator("#product-views button").last.click()
        expect(page.locator("#product-views figure")).to_have_count(1)
        assert len(shop.views("p1")) == 1
        page.click("#undo")
        expect(page.locator("#product-views figure")).to_have_count(2)


def test_boxes_lie_on_their_products_and_one_becomes_a_new_product(page, shop, monkeypatch):
    stand_in(monkeypatch)
    with Running(shop, edit=True) as server:
        visit(page, server.url)
        expect(page.locator("#tabs")).to_be_visible()
        give(page, {"shelf.png": encoded(scene(SHELF))})
        expect(page.locator("td b")).to_have_text(["p0", "p1", "Unknown"])
        expect(page.locator("td:last-child")).to_have_text(["2", "1", "1"])
        picture, box = (page.locator(one).bounding_box() for one in ("article .scene img", ".box.unknown"))
        drawn = np.array([box["x"] - picture["x"], box["y"] - picture["y"], box["width"], box["height"]])
        assert drawn * 320 / picture["width"] == pytest.approx([220, 50, 60, 100], abs=1)

        page.click(".box.unknown")
        press(page, "new product")
        page.fill("#new-name", MARKUP)
        press(page, "Add the product")
        expect(page.locator(".tally")).to_have_text("4 products recognised")
        expect(page.get_by_title(MARKUP).locator("span")).to_have_text(MARKUP)
        check_it_fits_320_pixels(page)
        saved = shop.thumbnail(shop.views(MARKUP)[0].id)
        assert saved.size == (60, 100) and np.abs(np.asarray(saved, int) - (200, 20, 200)).max() < 10
        page.click("#undo")
        expect(page.locator(".tally")).to_have_text("3 products recognised, 1 unknown")


def test_the_live_camera_names_what_it_sees_and_keeps_a_picture(page, shop):
    with Running(shop) as server:
        visit(page, server.url)
        press(page, "Live camera")
        expect(page.locator("#live-answer")).to_contain_text("p2")
        track = page.evaluate_handle("document.getElementById('video').srcObject.getTracks()[0]")
        check_it_fits_320_pixels(page)
        press(page, "Keep this picture")
        expect(page.locator(".name")).to_have_text("p2")
        assert track.evaluate("track => track.readyState") == "ended"


def test_a_request_that_hangs_ends_with_a_message_and_can_be_repeated(page, shop):
    with Running(shop) as server:
        page.clock.install()
        visit(page, server.url)
        page.route("**/identify*", lambda route: None, times=1)
        with page.expect_request("**/identify*"):
            give(page, {"a.png": encoded(studio(3))})
        page.clock.fast_forward("01:00")
        expect(page.locator("article .error")).to_contain_text("took too long")
        press(page, "Try again")
        expect(page.locator(".name")).to_have_text("p3")


def test_the_token_unlocks_the_first_product_and_a_training_that_is_watched(page, blank, monkeypatch):
    monkeypatch.setattr(training, "CHILD", ("-c", SLOW_TRAINING))
    with Running(blank, edit=True, token=TOKEN) as server:
        visit(page, server.url)
        page.fill("#token", "wrong 语")
        press(page, "Unlock")
        expect(page.locator("#status")).to_contain_text("not this server's token")
        page.goto(f"{server.url}#token={TOKEN}")
        page.get_by_role("link", name="Catalogue").click()
        assert TOKEN not in page.url
        give(page, {"a.png": encoded(studio(0))}, "#product-file")
        page.fill("#new-name", "milk")
        press(page, "Add the product")
        expect(page.locator("#products b")).to_have_text(["milk"])

        page.get_by_role("link", name="Training").click()
        press(page, "Start training")
        expect(page.locator("#training-state")).to_have_text("Encoding close scenes: 10 of 40")
        page.click("#stop-training")
        expect(page.locator("#training-state")).to_contain_text("was stopped")
        press(page, "Start training")
        page.reload()
        expect(page.locator("#training-progress")).to_have_js_property("value", 0.25)
        (blank.folder / "done").touch()
        expect(page.locator("#training-state")).to_have_text("Training has finished.")
