"""Whom ``discnn serve`` answers, and how long it waits for them."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 256
IDLE_SECONDS = 20.0
_SECONDS_TO_FINISH = 1.0
_PRIVATE_DOMAINS = ("", ".local", ".localdomain", ".lan", ".home", ".home.arpa", ".internal")


def http_server(app: ASGIApp, host: str, allowed_hosts: Iterable[str]) -> uvicorn.Server:
    guarded = OwnSiteOnly(app, host, allowed_hosts)
    return uvicorn.Server(
        uvicorn.Config(guarded, http=_Connection, ws="none", limit_concurrency=MOST_CONNECTIONS, log_level="warning")
    )


class OwnSiteOnly:
    """Refuses the requests that another site's page can make a browser send.

    Such a page either calls this server, and ``Origin`` names it, or points its own name at this machine, and ``Host``
    does. It cannot do that with an IP address, so all of those pass, which Starlette's own middleware cannot express.
    """

    def __init__(self, app: ASGIApp, host: str, allowed_hosts: Iterable[str]) -> None:
        self._app, self._allowed = app, set(filter(None, map(host_name, allowed_hosts)))
        machine = socket.gethostname().lower()
        self._own = {"localhost", host.lower() or "localhost", machine}
        self._own |= {machine.split(".")[0] + domain for domain in _PRIVATE_DOMAINS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (JSONResponse({"detail": refusal}, 403) if refusal else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "localhost"), headers.get("origin")  # only a browser must send a host
        if (name := host_name(host)) not in self._own | self._allowed and not _is_ip_address(name):
            return f"This server is not '{host}'. If that is its name or its proxy's, start it with --allow-host."
        # A proxy may have replaced the host. The browser still tells whether the page is this server's own.
        if origin is None or origin.partition("://")[2] == host or headers.get("sec-fetch-site") == "same-origin":
            return None
        if host_name(origin) not in self._allowed:
            return f"A page at '{origin}' may not use this server. If that is its proxy, start it with --allow-host."
        return None


def host_name(address: str) -> str:
    """Of a name, a name and port, or a URL. It is empty if the address is malformed."""
    try:
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _is_ip_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


class _Connection(H11Protocol):
    """Uvicorn waits for ever for a request's headers, for a client to read, and at Ctrl+C for an upload to end."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) + 1 >= MOST_CONNECTIONS:
            idle = [one for one in self.connections if isinstance(one, _Connection) and one._is_idle]
            if longest_idle := min(idle, key=lambda one: one._timer.when(), default=None):
                self.connections.discard(longest_idle)
                longest_idle.transport.abort()
        super().connection_made(transport)
        self._timer = self.loop.call_later(IDLE_SECONDS, self._drop_if_idle)

    def on_response_complete(self) -> None:
        self._restart_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        self.loop.call_later(_SECONDS_TO_FINISH, self.transport.abort)

    @property
    def _is_idle(self) -> bool:
        """Whether it is the client's turn to ask or to read. The application itself times an upload."""
        return self.cycle is None or self.cycle.response_complete or self.flow.write_paused

    def _restart_timer(self) -> None:
        self._timer.cancel()
        self._timer = self.loop.call_later(IDLE_SECONDS, self._drop_if_idle)

    def _drop_if_idle(self) -> None:
        if self._is_idle:
            self.transport.abort()
        else:
            self._restart_timer()
