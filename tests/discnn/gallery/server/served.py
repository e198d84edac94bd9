"""A server for the tests to talk to, and what they send it."""

import io
import socket
import threading
from contextlib import ExitStack

import httpx2
import pillow_heif
from fastapi.testclient import TestClient
from PIL import Image

from discnn.gallery.server import connections, create_app

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & </script> mjölk"
TOKEN = "a-token-for-these-tests"


def encoded(image, format="PNG", **options):
    picture, file = image if isinstance(image, Image.Image) else Image.fromarray(image), io.BytesIO()
    if format == "HEIF":  # registering it would change Pillow for every other test
        pillow_heif.from_pillow(picture).save(file, **options)
    else:
        picture.save(file, format, **options)
    return file.getvalue()


def editor(gallery, token=None, address="127.0.0.1"):
    """A client of ``serve --edit`` in this process. No socket is opened."""
    return TestClient(create_app(gallery, edit=True, token=token), "http://localhost:8000", client=(address, 1))


class Running(ExitStack):
    """A real server in a thread. Leaving it is Ctrl+C, with the clients still connected."""

    def __init__(self, gallery, **options):
        super().__init__()
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._address = listener.getsockname()
        self.url = f"http://127.0.0.1:{self._address[1]}/"
        self._server = connections.http_server(create_app(gallery, **options), "127.0.0.1", [])
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()

    def client(self, sent):
        client = self.enter_context(socket.create_connection(self._address, 30))
        client.sendall(sent)
        return client

    def health(self):
        return httpx2.get(f"{self.url}health", trust_env=False, timeout=30).status_code

    def __exit__(self, *error):
        self._server.should_exit = True
        self._thread.join(30)
        has_stopped = not self._thread.is_alive()
        super().__exit__(*error)
        assert has_stopped


# Stands in for the training's child process. It reports some progress, and ends when the gallery has a file "done".
SLOW_TRAINING = """
import pathlib, sys, time
print("Encoding close scenes 10/40, 0:00:03 left ", file=sys.stderr, flush=True)
while not pathlib.Path(sys.argv[1], "done").exists():
    time.sleep(0.05)
"""
