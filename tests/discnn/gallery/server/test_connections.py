"""Whom the server answers, and what becomes of clients that stall."""

import select
import socket
import threading
from contextlib import suppress

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from discnn.gallery import server
from discnn.gallery.server import connections
from tests.discnn.gallery.server.served import Running

UPLOAD = (
    b"POST /identify HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"
    b'Content-Length: 900000\r\n\r\n--b\r\nContent-Disposition: form-data; name="image"; filename="a.png"\r\n\r\n'
)
ANSWERED = [
    {"host": "localhost:8000"},
    {"host": "192.168.1.20:8000", "origin": "http://192.168.1.20:8000"},
    {"host": "[::1]:8000"},
    {"host": "Till:8000"},
    {"host": "till.local.:8000"},
    {"host": "till.office.example"},
    {"host": "bound.example"},
    {"host": "shop.example:8443", "origin": "https://shop.example:8443"},
    {"host": "127.0.0.1:8000", "origin": "https://shop.example"},
    {"host": "127.0.0.1:8000", "origin": "https://proxy.example", "sec-fetch-site": "same-origin"},
]
REFUSED = [
    {"host": "other.example"},
    {"host": "other.example", "origin": "http://other.example", "sec-fetch-site": "same-origin"},
    {"host": "till.other.example"},
    {"host": "127.0.0.1.other.example"},
    {"host": "[broken"},
    {"host": "localhost:8000", "origin": "https://other.example", "sec-fetch-site": "cross-site"},
    {"host": "localhost:8000", "origin": "http://localhost:3000"},
    {"host": "localhost:8000", "origin": "http://192.168.1.99"},
    {"host": "localhost:8000", "origin": "null"},
]


def test_only_its_own_names_and_pages_are_answered(blank, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "Till.office.example")
    client = TestClient(connections.OwnSiteOnly(server.create_app(blank), "bound.example", ["https://Shop.example/"]))
    statuses = [client.get("/health", headers=headers).status_code for headers in ANSWERED + REFUSED]
    assert statuses == [200] * len(ANSWERED) + [403] * len(REFUSED)


def test_an_application_that_mounts_it_decides_for_itself(blank):
    (app := FastAPI()).mount("/shop", server.create_app(blank))
    headers = {"host": "api.shop.example", "origin": "https://shop.example"}
    assert TestClient(app).get("/shop/health", headers=headers).status_code == 200


def said_before_closing(client):
    said = b""
    with suppress(ConnectionError):
        while more := client.recv(4096):
            said += more
    return said


def test_silent_stalled_and_trickling_clients_are_dropped(blank, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.3)
    with Running(blank) as running:
        silent, stalled = running.client(b""), running.client(UPLOAD)
        for start in (b"GET / HTTP/1.1\r\nX: ", UPLOAD, UPLOAD.replace(b"/identify", b"/health")):
            client = running.client(start)
            with pytest.raises(ConnectionError):
                for _ in range(600):
                    client.sendall(b"x")
                    threading.Event().wait(0.05)
        assert said_before_closing(silent) == b"" and said_before_closing(stalled).startswith(b"HTTP/1.1 408")


def test_idle_connections_make_room_and_uploads_are_bounded_and_do_not_hold_up_the_end(blank, monkeypatch, capfd):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 600)
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 4)
    monkeypatch.setattr(connections, "_SECONDS_TO_FINISH", 0.1)
    with Running(blank) as running:
        idle = [running.client(b"") for _ in range(10)]
        assert running.health() == 200 and len(select.select(idle, [], [], 0)[0]) >= 7
        for _ in range(3):
            upload = running.client(UPLOAD.replace(b"\r\n", b"\r\nExpect: 100-continue\r\n", 1))
            assert upload.recv(4096).startswith(b"HTTP/1.1 100")
        assert running.health() == 503
    assert "Traceback" not in capfd.readouterr().err
