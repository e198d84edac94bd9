"""The routes of ``serve --edit``, and who may use them."""

import errno
import json
import shutil
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from discnn.gallery import database
from discnn.gallery.privacy import cause
from discnn.gallery.server import create_app, listening
from discnn.gallery.storage import View, transaction
from tests.discnn.gallery.server.served import MARKUP, TOKEN, editor, encoded
from tests.discnn.gallery.shop import photograph, records, studio
from tests.toys import save


def add(client, pixels, name="shot.png", **form):
    return client.post("/edit/views", files={"image": (name, encoded(pixels))}, data=form)


def editing_routes(gallery):
    """Every route that ``edit`` adds, so that a new one is tested too."""
    plain, full = (create_app(gallery, edit=edit).openapi()["paths"] for edit in (False, True))
    routes = [(method, path.format(view=1)) for path in full.keys() - plain.keys() for method in full[path]]
    assert len(routes) >= 9
    return routes


def test_without_edit_no_route_changes_the_gallery(shop):
    client, before = TestClient(create_app(shop), "http://localhost", client=("127.0.0.1", 1)), records(shop.folder)
    assert {client.request(*route).status_code for route in editing_routes(shop)} == {404}
    assert not client.get("/about").json()["can_edit"] and records(shop.folder) == before


OTHER_ORIGINS = [
    {"origin": "https://other.example"},
    {"origin": "http://localhost:3000"},
    {"origin": "null"},
    {"sec-fetch-site": "same-site"},
    {"sec-fetch-site": "cross-site"},
]
NOT_LOCAL = [
    {"host": "other.example"},
    {"x-forwarded-for": "192.0.2.7"},
    {"origin": "https://proxy.example", "sec-fetch-site": "same-origin"},
]


def test_other_origins_and_other_machines_without_the_token_are_refused_everywhere(shop):
    before, bearer = records(shop.folder), {"authorization": f"Bearer {TOKEN}"}
    local, remote, guarded = editor(shop), editor(shop, address="192.0.2.7"), editor(shop, TOKEN, "192.0.2.7")
    cases = [(local, headers, 403) for headers in OTHER_ORIGINS + NOT_LOCAL] + [(remote, {}, 403)]
    cases += [(guarded, headers | bearer, 403) for headers in OTHER_ORIGINS] + [(editor(shop, TOKEN), {}, 401)]
    cases += [(guarded, {"authorization": wrong}, 401) for wrong in ("", "Bearer ", f"Bearer {TOKEN}x", b"Bearer \xe9")]
    for route in editing_routes(shop):
        assert [client.request(*route, headers=own).status_code for client, own, _ in cases] == [c[2] for c in cases]
    assert records(shop.folder) == before
    assert guarded.get("/edit/state", headers=bearer | {"origin": "http://localhost:8000"}).is_success
    assert "frame-ancestors 'self'" in local.get("/").headers["content-security-policy"]


def test_a_token_is_made_up_only_where_other_machines_can_reach_the_server(command, shop, monkeypatch):
    monkeypatch.setattr(listening, "http_server", Mock())
    serve = ["serve", shop.folder, "--port", 0]
    assert "token" not in command(*serve, "--edit")[2].replace(str(shop.folder), "")
    assert TOKEN not in command(*serve, "--edit", "--token", TOKEN, "--allow-host", "shop.example")[2]
    assert "16 to 200" in command(*serve, "--edit", "--token", "short")[2]
    assert "Add --edit" in command(*serve, "--token", TOKEN)[2]
    monkeypatch.setattr(listening, "is_loopback", lambda address: False)
    assert len({command(*serve, "--edit")[2].split("#token=")[1] for _ in range(2)}) == 2


def test_a_correction_becomes_a_view_and_is_undone(shop):
    client, before = editor(shop), records(shop.folder)
    saved = add(client, photograph(1), "../my shelf.png", object=" P1").json()
    assert saved["object"] == "p1" and not saved["is_new"] and saved["views"] == 5
    assert client.get("/edit/product?object=p1").json()["views"][1]["source"] == "upload-my_shelf.png"
    assert not any("discnn-upload-" in one.source for one in shop.views())
    assert add(client, photograph(1), object="p1").json()["already_there"]
    assert client.post("/edit/undo", params={"revision": saved["revision"]}).json()["undone"] == "add"
    assert records(shop.folder) == before
    refusal = client.post("/edit/undo")
    assert refusal.status_code == 409 and "GALLERY has no change to undo" in refusal.text


def test_a_box_becomes_a_product_with_its_fields_in_one_change(shop):
    client, before = editor(shop), records(shop.folder)
    fields, shelf = {"Name": MARKUP, "Barcode": "00731"}, np.hstack([studio(7), studio(8)])
    assert add(client, shelf, object="0042", new=True, box="103.6,-3,208,104", fields=json.dumps(fields)).is_success
    assert shop.fields("0042") == fields and shop.identify(studio(8))[0].object == "0042"
    with transaction(shop.folder) as store:
        assert np.abs(store.picture(store.views("0042")[0].id).pixels.astype(int) - studio(8)).mean() < 8
    assert add(client, shelf, object="p0", box="104,0,208,104").status_code == 409
    assert client.post("/edit/undo").is_success and records(shop.folder) == before


def test_a_product_goes_with_its_last_view_and_no_one_undoes_anothers_change_unawares(shop):
    client = editor(shop)
    removed = client.delete(f"/edit/views/{shop.views('p2')[0].id}").json()
    assert removed["object"] == "p2" and removed["is_gone"] and "p2" not in shop
    assert {client.delete(f"/edit/views/{view}").status_code for view in (999, 10**30)} == {404}
    shop.add(studio(9), "p9")
    assert client.post("/edit/undo", params={"revision": removed["revision"]}).status_code == 409 and "p9" in shop


BAD_ADDITIONS = [
    ({}, 422, "object"),
    ({"object": " ", "new": True}, 422, "empty"),
    ({"object": "x" * 1001, "new": True}, 422, "1000"),
    ({"object": "7.31087E+12", "new": True}, 422, "Excel"),
    ({"object": "p11"}, 404, "no product 'p11'"),
    ({"object": "P1", "new": True}, 409, "already has 'p1'"),
    ({"object": "p1"}, 409, "already a view of 'p0'"),
    ({"object": "p1", "box": "1,2,3"}, 422, "X0,Y0,X1,Y1"),
    ({"object": "p1", "box": "0,0,inf,9"}, 422, "X0,Y0,X1,Y1"),
    ({"object": "p1", "box": "500,500,600,600"}, 422, "outside"),
    ({"object": "p1", "fields": "[1]"}, 422, "fields"),
    ({"object": "p1", "fields": '{"mask": "other.png"}'}, 422, "'mask'"),
]


def test_a_bad_addition_names_its_cause_and_changes_nothing(shop):
    client, before = editor(shop), records(shop.folder)
    for form, status, said in BAD_ADDITIONS:
        refusal = add(client, studio(0), **form)
        assert (refusal.status_code, said in refusal.json()["detail"], "/" in refusal.text) == (status, True, False)
    assert records(shop.folder) == before


def test_a_busy_gallery_is_told_without_its_folder(shop, monkeypatch):
    monkeypatch.setattr(database, "SECONDS_TO_WAIT", 0.01)
    with closing(sqlite3.connect(shop.folder / database.DATABASE)) as other:
        other.execute("begin immediate")
        assert "Another process is changing GALLERY." in add(editor(shop), photograph(1), object="p1").text
    for path in ("/secret/a b/c.png", "secret/c.png", r"C:\secret\c.png"):
        assert "secret" not in cause(f"Cannot read {path} for {shop.folder}.", shop.folder)


def test_a_full_disk_is_told_without_a_path(shop, monkeypatch):
    monkeypatch.setattr(shutil, "copyfileobj", Mock(side_effect=OSError(errno.ENOSPC, "No space", "/secret/a.png")))
    refusal = add(editor(shop), photograph(1), object="p1")
    assert refusal.status_code == 503 and "disk may be full" in refusal.text and "secret" not in refusal.text


def test_the_catalogue_is_paged_and_searched_in_names_categories_and_fields(blank):
    with transaction(blank.folder, write=True) as store:
        for number in np.random.default_rng(0).permutation(np.arange(1, 251)).tolist():
            store.add_view(
                View(0, f"n{number}", "Dairy" * (number % 2) or None, "/a/b.png", False, None, None), b"", {}
            )
            store.set_fields(f"n{number}", {"Name": "Mjölk 100%" if number % 5 == 0 else "Juice like n25"})
    client = editor(blank)

    def found(**query):
        return [one["object"] for one in client.get("/edit/products", params=query).json()["products"]]

    pages = [name for offset in range(0, 400, 100) for name in found(offset=offset, limit=100)]
    assert pages == [f"n{number}" for number in range(1, 251)]
    assert found(q="dairy  MJOLK", limit=100) == [f"n{number}" for number in range(5, 251, 10)]
    assert found(q="N25", limit=2) == ["n25", "n1"] and found(q="_") == found(q="' or 1 --") == []
    page = client.get("/edit/products", params={"q": "%"})
    assert page.json()["total"] == 50 and page.json()["headers"] == ["Name"] and "/" not in page.text
    assert client.get("/edit/products?limit=101").status_code == 422


@pytest.mark.parametrize("column", ["Name", "category"])
def test_the_search_follows_a_sheet_that_another_process_adds(blank, tmp_path, column):
    save(path := tmp_path / "a.png", studio(0))
    client = editor(blank)
    for text in ("milk", "juice"):
        blank.add(pd.DataFrame([{"path": path, "object": "1", column: text}]))
        assert client.get(f"/edit/products?q={text}").json()["total"] == 1
