import socket
from urllib.parse import urlsplit

import pytest
from starlette.responses import PlainTextResponse

from daq.dashboard.access import Gate, token_for

TOKEN = "0123456789abcdef"


def ask(token, query="", **headers):
    """The gate's first message for a request, which reaches no socket."""
    scope = {
        "type": "http",
        "query_string": query.encode(),
        "headers": [(name.encode(), value.encode("latin-1")) for name, value in headers.items()],
    }
    sent = []

    async def send(message):
        sent.append(message)

    gate = Gate(PlainTextResponse("page"), "0.0.0.0" if token else "127.0.0.1", 8765, token)
    with pytest.raises(StopIteration):
        gate(scope, None, send).send(None)
    return sent[0]["status"], {name.decode(): text.decode() for name, text in sent[0]["headers"]}


@pytest.mark.parametrize("host", ["localhost:8765", "127.0.0.1:9000", "[::1]:8765", "LOCALHOST"])
def test_loopback_needs_no_token_and_cannot_be_framed(host):
    status, headers = ask(None, host=host, origin=f"http://{host}")
    assert status == 200
    assert "frame-ancestors 'none'" in headers["content-security-policy"]


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"host": "other.example:8765"},
        {"host": "127.0.0.1.other.example"},
        {"host": "localhost:8765", "origin": "http://other.example"},
        {"host": "localhost:8765", "origin": "http://localhost:8000"},
        {"host": "localhost:8765", "origin": "null"},
    ],
)
@pytest.mark.parametrize("token", [None, TOKEN])
def test_other_hosts_and_origins_are_refused_even_with_the_token(headers, token):
    assert ask(token, f"token={TOKEN}", **headers)[0] == 403


def test_only_loopback_goes_without_a_token():
    assert token_for("127.0.0.1", None) is token_for("::1", None) is None
    made_up = {token_for(address, None) for address in ("0.0.0.0", "::", "192.0.2.7")}
    assert [len(token) for token in made_up] == [22, 22, 22]
    assert token_for("127.0.0.1", TOKEN) == TOKEN


def test_token_becomes_a_cookie_that_scripts_cannot_read():
    host = "192.0.2.7:8765"
    assert ask(TOKEN, host=host)[0] == 401
    assert ask(TOKEN, "token=wr%C3%B6ng", host=host, cookie="propbench_8765=")[0] == 401
    status, headers = ask(TOKEN, f"token={TOKEN}", host=host)
    assert (status, headers["location"]) == (303, "/")
    assert "HttpOnly" in headers["set-cookie"]
    assert ask(TOKEN, host=host, cookie=headers["set-cookie"].partition(";")[0])[0] == 200


def test_served_websocket_is_behind_the_gate(dashboard):
    served = urlsplit(dashboard)

    def upgrade(host, origin):
        with socket.create_connection((served.hostname, served.port), timeout=60) as connection:
            connection.sendall(
                "GET /_nicegui_ws/socket.io/?EIO=4&transport=websocket HTTP/1.1\r\n"
                f"Host: {host}\r\nOrigin: {origin}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
                "\r\n".encode()
            )
            return int(connection.recv(1024).split()[1])

    assert served.hostname == "127.0.0.1"
    assert upgrade(served.netloc, f"http://{served.netloc}") == 101
    assert upgrade(served.netloc, "http://other.example") == 403
    assert upgrade("other.example", "http://other.example") == 403


def test_busy_port_and_weak_token_are_plain_errors(run_program, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in run_program("daq", "dashboard", "--port", port, status=1).stderr
    monkeypatch.setenv("PROPBENCH_TOKEN", "short")
    assert "16 letters" in run_program("daq", "dashboard", "--port", 0, status=1).stderr
