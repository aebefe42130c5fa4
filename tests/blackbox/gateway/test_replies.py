"""What a service may send back: interim replies, long headers, links, and early answers."""

import contextlib
import hashlib
import os
import random
import socket
import subprocess
import threading
import time

import pytest

from harness.http2 import ClosedWindow
from harness.service import make_certificate
from harness.system import wait_until

UPLOAD = random.Random(1).randbytes(20 << 20)
HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\nContent-Length: 9\r\n\r\n"
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
PLAIN_AND_CACHED = ["/**", {"path": "/cached/**", "stripPrefix": 1, "cacheSeconds": 600}]


def sending(*pieces):
    def handle(handler):
        handler.read_body()
        for piece in pieces:
            handler.wfile.write(piece)
            time.sleep(0.001)  # so that the pieces tend to arrive apart

    return handle


@pytest.fixture
def certificate(new_folder):
    return make_certificate(new_folder(), "localhost")


def test_interim_replies_are_passed_over(start_gateway, service):
    service.handlers.update({
        "/together": sending(HINTS + ANSWER), "/apart": sending(HINTS, HINTS, ANSWER),
        "/bytes": sending(*(bytes([byte]) for byte in HINTS + ANSWER)),
        "/others": sending(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Processing\n\n", ANSWER),
        "/many": sending(HINTS * 900 + ANSWER)})
    gateway = start_gateway()
    gateway.register("shop", service.uri, PLAIN_AND_CACHED, maxOpenRequests=1)
    with gateway.connect() as client:
        for path in service.handlers:
            for reply in (client.get(path), client.request("POST", path, body="x"),
                          client.get("/cached" + path), client.get("/cached" + path)):
                assert (reply.status, reply.text, reply.headers["Link"]) == (200, "ok", None), path
    assert len(service.requests) == 3 * len(service.handlers)


def test_interim_replies_on_a_second_try_and_over_http2(start_gateway, start_service, certificate):
    def hint_and_hang_up(handler):
        handler.wfile.write(HINTS + b"HTTP/1.1 20")
        handler.close_connection = True

    gateway = start_gateway(tls={"certificate": certificate[0], "key": certificate[1]})
    for handler in (hint_and_hang_up, sending(HINTS, ANSWER)):
        gateway.register("shop", start_service(handlers={"/": handler}).uri, "/")
    assert subprocess.run(
        ["curl", "-sS", "--noproxy", "*", "--http2", "--cacert", certificate[0], "-w",
         " %{http_version} %{http_code},", *[f"https://localhost:{gateway.port}/"] * 2],
        capture_output=True, text=True, check=True).stdout == "ok 2 200," * 2


def test_a_reply_that_is_not_http_gets_502(gateway, service):
    service.handlers.update({
        "/text": sending(b"SSH-2.0-other\r\n"), "/status": sending(b"HTTP/1.1 OK\r\n\r\n"),
        "/endless": sending(HINTS * 1001 + ANSWER)})
    gateway.register("shop", service.uri, PLAIN_AND_CACHED)
    for path in service.handlers:
        for start in ("", "/cached"):
            assert gateway.get(start + path).json()["status"] == 502


def test_reply_headers_pass_up_to_128_kb(gateway, service):
    def long_headers(handler):
        count = int(handler.path.partition("?")[2])
        handler.reply(UPLOAD[:1 << 20], headers={f"X-{n}": "a" * 10_000 for n in range(count)})

    service.handlers["/long"] = long_headers
    gateway.register("shop", service.uri, PLAIN_AND_CACHED)
    for path in ("/long", "/cached/long", "/cached/long"):
        for count in (1, 2, 13):
            reply = gateway.get(f"{path}?{count}")
            assert reply.headers[f"X-{count - 1}"] == "a" * 10_000
            assert reply.body == UPLOAD[:1 << 20]
        assert gateway.get(f"{path}?14").json()["status"] == 502
    assert "more than 128 kB of headers" in gateway.log()


def test_events_flow_through_the_cache_and_another_nginx(gateway, service, start_node, cleanup):
    done = threading.Event()
    cleanup.callback(done.set)

    def events(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nX-Accel-Buffering: no\r\n\r\ndata: 1\n")
        done.wait(60)
        handler.close_connection = True

    service.handlers["/events"] = events
    gateway.register("live", service.uri, PLAIN_AND_CACHED)
    front = start_node("", f"location / {{ proxy_pass http://127.0.0.1:{gateway.port}; }}")
    for path in ("/events", "/cached/events"):
        with socket.create_connection(("127.0.0.1", front.port), timeout=20) as client:
            client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            assert b"data: 1\n" in iter(client.makefile("rb").readline, b"")


def test_links_and_cookies_lead_back_through_the_gateway(gateway, service):
    def with_header(handler):
        handler.reply(b"", int(handler.headers["X-Status"]),
                      {handler.headers["X-Name"]: handler.headers["X-Value"]})

    def received(name, value, start="/shop", status=302):
        return gateway.get(f"{start}/say", {"X-Name": name, "X-Value": value, "X-Status": status,
                                            "Host": "api.test"}).headers[name]

    service.handlers["/say"] = with_header
    gateway.register("shop", service.uri, [
        "/say", "/login", {"path": "/shop/**", "stripPrefix": 1},
        {"path": "/t/:tenant/**", "stripPrefix": 2, "cacheSeconds": 600}])
    for name, sent, expected in [
        ("Location", "/cart/", "/shop/cart/"), ("Location", "/", "/shop/"),
        ("Location", "/shopping?a=/b", "/shop/shopping?a=/b"),
        ("Location", f"{service.uri}/cart", "/shop/cart"), ("Location", service.uri, "/shop/"),
        ("Location", f"{service.uri}/shop/cart", "/shop/cart"),
        ("Location", "https://api.test/cart", "https://api.test/shop/cart"),
        ("Content-Location", "/items/7", "/shop/items/7"),
        ("Refresh", "0; URL=/cart", "0; URL=/shop/cart"),
        ("Link", f'</a>; title="</b>", <{service.uri}/c>', '</shop/a>; title="</b>", </shop/c>'),
        ("Set-Cookie", "id=1; Path=/cart; HttpOnly", "id=1; Path=/shop/cart; HttpOnly"),
        ("Set-Cookie", "path=/a;path=/cart;Domain=127.0.0.1", "path=/a;path=/shop/cart"),
    ]:
        assert received(name, sent) == expected
    for name, kept in [
        ("Location", "/shop/cart/"), ("Location", "/shop"), ("Location", "/shop?a"),
        ("Location", "cart/"), ("Location", "//other.test/a"), ("Location", "http://other.test/a"),
        ("Location", "https://api.test/login"), ("Location", "https://api.test/shop/cart"),
        ("Set-Cookie", "id=1; Path=/shop/cart"), ("Set-Cookie", "__Host-id=1; Secure; Path=/"),
    ]:
        assert received(name, kept) == kept
    assert received("Location", "/cart/", "") == "/cart/"
    assert received("Location", f"{service.uri}/cart/", "") == "/cart/"
    assert [received("Link", f"<{service.uri}/a>", "/t/7", 200) for _ in "ab"] == ["</t/7/a>"] * 2


@pytest.mark.parametrize("tls", [False, True])
def test_an_answer_before_the_end_of_an_upload(start_gateway, start_service, certificate, tls):
    def refuse_and_close(handler):
        handler.reply(b"too much", 413)
        handler.close_connection = True
        handler.rfile.close()
        handler.connection.close()

    def refuse_and_wait(handler):
        handler.reply(b"too much", 413)
        handler.close_connection = True
        answered.wait(60)

    def answer_and_read(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 64\r\n\r\n")
        handler.wfile.write(hashlib.sha256(handler.read_body()).hexdigest().encode())

    answered = threading.Event()
    service = start_service(tls=certificate if tls else None, handlers={
        "/close": refuse_and_close, "/wait": refuse_and_wait, "/read": answer_and_read})
    gateway = start_gateway(proxy={"caFile": certificate[0]})
    gateway.register("shop", service.uri, "/**")
    with gateway.connect() as client:
        for wrap in (bytes, lambda body: iter([body[:999], body[999:]])):
            for path in ["/close"] * 8 + ["/wait"]:
                reply = client.request("POST", path, body=wrap(UPLOAD))
                assert (reply.status, reply.text) == (413, "too much"), path
            reply = client.request("PUT", "/read", body=wrap(UPLOAD))
            assert reply.text == hashlib.sha256(UPLOAD).hexdigest()
    answered.set()


def test_a_broken_tls_stream_fails_only_its_request(start_gateway, start_service, certificate):
    def break_midway(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
        head_has_arrived.wait(60)
        handler.wfile.write(b"a" * 100)
        os.write(handler.connection.fileno(), b"no TLS record")
        handler.close_connection = True

    head_has_arrived = threading.Event()
    service = start_service(tls=certificate, handlers={"/broken": break_midway})
    gateway = start_gateway(tls={"certificate": certificate[0], "key": certificate[1]},
                            proxy={"caFile": certificate[0]}, nginx={"workers": 1})
    gateway.register("shop", service.uri, "/**")
    url = f"https://localhost:{gateway.port}"
    # An HTTP/2 window of nothing holds the body back in nginx's buffer, as a slow reader does.
    with contextlib.closing(ClosedWindow(gateway.port, certificate[0], "/broken")) as caller:
        caller.wait_for_frame(ClosedWindow.HEADERS)
        head_has_arrived.set()
        wait_until(lambda: "SSL_read() failed" in gateway.log(), "nginx meets the break")
        subprocess.run(["curl", "-sSf", "--noproxy", "*", "--max-time", "20", "--cacert",
                        certificate[0], url], capture_output=True, check=True)
        caller.open_window()
        caller.wait_for_frame(ClosedWindow.RESET)
    gateway.expected_alerts.append("SSL_read() failed")
