"""Running the server on an address."""

import secrets
import socket
from collections.abc import Iterable

import numpy as np

from discnn.gallery.api import Gallery
from discnn.gallery.server.access import is_loopback
from discnn.gallery.server.app import create_app
from discnn.gallery.server.connections import http_server
from pairs.errors import InputError
from pairs.io.progress import console


def serve(
    gallery: Gallery,
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_hosts: Iterable[str] = (),
    *,
    edit: bool = False,
    token: str | None = None,
) -> None:
    """Answer requests until interrupted. Port 0 takes any free one.

    ``allowed_hosts`` are names that clients may use besides IP addresses and this machine's own, such as a proxy's.
    With ``edit``, a server that other machines can reach makes up a ``token`` if it is given none.
    """
    allowed_hosts, is_v6 = list(allowed_hosts), ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_v6 else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port.") from None
    with listener:
        needs_token = edit and token is None and bool(allowed_hosts or not is_loopback(listener.getsockname()[0]))
        token = secrets.token_hex(10) if needs_token else token
        app = create_app(gallery, edit=edit, token=token)
        if gallery.summary()["views"]:
            gallery.identify(np.zeros((64, 64, 3), np.uint8))  # loads the model, or says now that it is damaged
        address = f"http://{f'[{host}]' if is_v6 else host}:{listener.getsockname()[1]}/"
        console.print(f"Serving {gallery.folder} at {address} (Ctrl+C stops it)")
        if needs_token:
            console.print(f"To edit, open {address}#token={token} or type that token into the page.")
        http_server(app, host, allowed_hosts).run([listener])
