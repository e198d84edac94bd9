"""Who may edit: only the server's own page, and from another machine only with the token."""

import ipaddress
import re
import secrets

from fastapi import HTTPException, Request

from discnn.gallery.server.connections import host_name
from pairs.errors import InputError

_FROM_A_PROXY = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


class EditorsOnly:
    """A dependency of every editing route. It also holds where another application mounts the server."""

    def __init__(self, token: str | None) -> None:
        if token is not None and not re.fullmatch(r"[A-Za-z0-9_-]{16,200}", token):
            raise InputError("A token must have 16 to 200 letters, digits, hyphens or underscores, all ASCII.")
        self._token = token

    async def __call__(self, request: Request) -> None:
        if not _is_same_origin(request):
            raise HTTPException(403, "Only this server's own page may edit. A proxy must pass on the Host header.")
        if self._token is None:
            if not _is_from_this_machine(request):
                raise HTTPException(403, "Editing over a network needs a token. Start the server with --token.")
        elif not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {self._token}".encode()
        ):
            raise HTTPException(401, "Editing needs this server's token.", {"WWW-Authenticate": "Bearer"})


def _is_same_origin(request: Request) -> bool:
    """Browsers send ``Sec-Fetch-Site`` only to HTTPS and to localhost. Other clients send neither header."""
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is None or origin.partition("://")[2] == request.headers.get("host")


def _is_from_this_machine(request: Request) -> bool:
    """A proxy's requests come from this machine too, so the names that the browser used must also be local."""
    headers = request.headers
    names = [host_name(headers[header]) for header in ("host", "origin") if header in headers]
    is_direct = not any(header in headers for header in _FROM_A_PROXY)
    return is_direct and request.client is not None and all(map(is_loopback, [request.client.host, *names]))


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
