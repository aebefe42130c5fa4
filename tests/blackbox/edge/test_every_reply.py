"""responseHeaders, gzip and deny."""

import gzip
import queue
import zlib

import pytest

from harness.callers import statuses
from harness.system import free_port

TWO_AN_HOUR = {"free": {"quota": 2, "window": "1h"}}
ACCEPTS_GZIP = {"Accept-Encoding": "gzip"}


def test_response_headers_stand_once_on_every_reply_as_text(start_gateway, start_service):
    fixed = {"Strict-Transport-Security": "max-age=31536000", "Server": "shop",
             "X-Content-Type-Options": "nosniff", "X-Odd": "$host \"; } 'a' \\n # {"}
    own = {"Strict-Transport-Security": "max-age=0", "Set-Cookie": "a=1"}
    service = start_service(handlers={"/shop": lambda h: h.reply(headers=own)})
    gateway = start_gateway(responseHeaders={**fixed, "Set-Cookie": "b=2"}, plans=TWO_AN_HOUR,
                            cors="*", deny="127.0.0.9")
    gateway.register("shop", service.uri, ["/shop", {"path": "/paid", "auth": "required"}])
    gateway.register("down", f"http://127.0.0.1:{free_port()}", "/down")
    preflight = {"Origin": "https://a.test", "Access-Control-Request-Method": "GET"}
    replies = [gateway.get(path) for path in (
        "/down", "/shop", "/shop", "/shop", "/paid", "/none", "/api/v1/docs", "/%")]
    replies += [gateway.request("OPTIONS", "/", preflight), gateway.get("/", source="127.0.0.9")]
    assert [r.status for r in replies] == [502, 200, 200, 429, 401, 404, 200, 400, 204, 403]
    for reply in replies:
        assert {name: reply.headers.get_all(name) for name in fixed} == {
            name: [value] for name, value in fixed.items()}
    assert replies[1].headers.get_all("Set-Cookie") == ["a=1", "b=2"]


def test_gzip_compresses_text_once_for_those_who_ask(start_gateway, start_service):
    text, json_type = b'{"a": "%b"}' % (b"x" * 5000), {"Content-Type": "application/json"}
    service = start_service(handlers={
        "/json": lambda h: h.reply(text, headers=json_type),
        "/packed": lambda h: h.reply(gzip.compress(text, 0),
                                     headers={**json_type, "Content-Encoding": "gzip"})})
    gateway = start_gateway()
    gateway.register("shop", service.uri, "/**")
    assert gateway.get("/json", ACCEPTS_GZIP).body == text
    assert gateway.reload_settings(gzip=True)
    for path in ("/json", "/packed"):
        reply = gateway.get(path, {**ACCEPTS_GZIP, "Via": "1.1 cdn"})
        assert gzip.decompress(reply.body) == text
    plain = gateway.get("/json")
    assert (plain.body, plain.headers["Vary"]) == (text, "Accept-Encoding")


@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
def test_gzip_holds_no_event_back(start_gateway, start_service, content_type):
    events = queue.Queue()

    def stream(handler):
        handler.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode())
        while event := events.get(timeout=30):
            handler.wfile.write(event)
        handler.close_connection = True

    gateway = start_gateway(gzip=True)
    gateway.register("shop", start_service(handlers={"/": stream}).uri, "/")
    with gateway.connect() as client:
        client.http.request("GET", "/", headers=ACCEPTS_GZIP)
        reply = client.http.getresponse()
        is_packed = reply.headers["Content-Encoding"] == "gzip"
        assert is_packed == (content_type == "application/json")
        unpack = zlib.decompressobj(wbits=31).decompress if is_packed else bytes
        for event in (b"data: 1\n\n", b"data: 2\n\n"):
            events.put(event)
            received = b""
            while len(received) < len(event):
                piece = reply.read1()
                assert piece
                received += unpack(piece)
            assert received == event
        events.put(None)


def test_deny_goes_by_the_real_address_and_costs_nothing(start_gateway, service):
    gateway = start_gateway(plans=TWO_AN_HOUR, trustedProxies="127.0.0.2",
                            deny=["203.0.113.0/24", "2001:db8::/32", "127.0.0.3", "127.0.0.3"])
    gateway.register("shop", service.uri, "/**")
    key = gateway.issue_key("acme", "free")
    for source, claimed in [("127.0.0.2", "203.0.113.7"), ("127.0.0.2", "192.0.2.1, 2001:db8::1"),
                            ("127.0.0.2", "::ffff:203.0.113.7"), ("127.0.0.3", "192.0.2.1")]:
        for path in ("/", "/api/v1/docs"):
            reply = gateway.get(path, {"X-API-Key": key["key"], "X-Forwarded-For": claimed},
                                source=source)
            assert (reply.status, reply.json()["status"]) == (403, 403)
    assert service.requests == []
    assert statuses(gateway, 3, key, headers={"X-Forwarded-For": "203.0.113.7"}) == [200, 200, 429]
