"""Who may reach the page. It can move a throttle, so every request and websocket is checked."""

import ipaddress
import re
import secrets
import socket

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from daq.errors import InputError

_COOKIE_S = 365 * 24 * 3600
_HEADERS = {
    # NiceGUI needs inline scripts and eval. Nothing may come from another site, or frame the page.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def token_for(address: str, chosen: str | None) -> str | None:
    """The token that a page on `address` asks for. Only loopback may go without."""
    if chosen is None:
        return None if ipaddress.ip_address(address).is_loopback else secrets.token_urlsafe(16)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,}", chosen):
        raise InputError("PROPBENCH_TOKEN must be at least 16 letters, digits, '_' or '-'.")
    return chosen


class Gate:
    """Lets through requests for this machine, from its own pages, with the `token` if one is set.

    `host` is the name or address that the dashboard was told to listen on.
    """

    def __init__(self, app: ASGIApp, host: str, port: int, token: str | None) -> None:
        self.app = app
        self._token = token
        self._cookie = f"propbench_{port}"
        machine = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), *([machine, f"{machine}.local"] if token else [])}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer: ASGIApp = self.app
        if scope["type"] != "lifespan" and (own := self._own_answer(HTTPConnection(scope))):
            answer = own if scope["type"] == "http" else WebSocketClose(1008)
        await answer(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._is_this_machine(host):
            return PlainTextResponse("Refused: that host name is not this dashboard's.", 403)
        if request.headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return PlainTextResponse("Refused: the request came from another site.", 403)
        if self._token is None:
            return None
        if self._is_token(request.query_params.get("token", "")):
            # The redirect takes the token out of the address bar, where others could read it.
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(self._cookie, self._token, max_age=_COOKIE_S, httponly=True)
            return welcome
        if self._is_token(request.cookies.get(self._cookie, "")):
            return None
        return PlainTextResponse("Open the address with ?token= that `daq dashboard` printed.", 401)

    def _is_this_machine(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot pose as an address."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            return ipaddress.ip_address(name).is_loopback or self._token is not None
        except ValueError:
            return name in self._names

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), (self._token or "").encode())
