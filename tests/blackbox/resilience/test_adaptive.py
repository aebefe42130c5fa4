"""Adaptive limits on real nginx. The service is made slow or failing by order, never by load."""

import contextlib
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import websocket
from harness.nginx import check_config
from harness.system import free_port, wait_until
from harness.traffic import every

SHED = 'gateway_adaptive_shed_total{service="shop"}'
IN_FLIGHT = 'gateway_adaptive_in_flight{service="shop"}'
LIMIT = 'gateway_adaptive_limit{service="shop"}'
BASELINE = 'gateway_adaptive_baseline_seconds{service="shop"}'
FAILING = 'gateway_adaptive_failure_ratio{service="shop"}'


@pytest.fixture
def shop(start_service, cleanup):
    release = threading.Event()
    cleanup.callback(release.set)

    def slow(handler):
        time.sleep(0.3)
        handler.reply()

    def hold(handler):
        release.wait(60)
        handler.reply()

    def stream(handler):
        handler.reply(headers={"Content-Length": 1})
        release.wait(60)

    return start_service(handlers={
        "/fail": lambda handler: handler.reply(status=500), "/slow": slow, "/hold": hold,
        "/stream": stream, "/socket": websocket.echo})


@pytest.fixture
def start_front(start_node, shop):
    def start(directives="headgate_adaptive shop;", http="", **options):
        return start_node(http, f"""location / {{
            {directives}
            proxy_pass {shop.uri};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_set_header Upgrade websocket;
            proxy_set_header Connection upgrade;
        }}""", **options)

    return start


def first_shed(node, path="/fail", headers=None):
    def attempt():
        replies = (node.get(path, headers) for _ in range(20))
        return next((reply for reply in replies if reply.status == 503), None)

    return wait_until(attempt, "a request is shed")


def begin_request(cleanup, node, path):
    client = cleanup.enter_context(socket.create_connection(("127.0.0.1", node.port), timeout=30))
    client.sendall(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
    return client


@contextlib.contextmanager
def crowd(node, path, clients=20):
    done = threading.Event()

    def client():
        while not done.wait(0.02):
            node.get(path)

    with ThreadPoolExecutor(clients) as pool:
        results = [pool.submit(client) for _ in range(clients)]
        try:
            yield
        finally:
            done.set()
    for result in results:
        result.result()


def test_a_failing_service_is_spared_at_no_cost_to_callers_and_recovers(start_front, shop):
    node = start_front("headgate_adaptive shop; headgate_limit plan;",
                       "headgate_plan plan quota=100000 window=1h;", workers=2)
    shed = first_shed(node)
    assert shed.headers["Retry-After"] == "1"
    assert shed.headers["Content-Type"] == "application/problem+json"
    assert "overloaded" in shed.json()["detail"]

    statuses = node.statuses(100, "/fail")
    assert set(statuses) == {500, 503}
    metrics = node.metrics()
    assert metrics[SHED] == statuses.count(503) + 1
    assert metrics["gateway_decision_failed_total"] == 0
    assert node.log().count('service "shop" is slow or failing') == 1
    assert "503 shed" in (node.folder / "access.log").read_text()

    wait_until(lambda: node.statuses(50) == [200] * 50, "all requests pass again")
    remaining = int(node.get().headers["X-RateLimit-Remaining"])
    assert remaining == 100000 - sum(path != "/fail" for _, path in shop.requests)


def test_nine_in_ten_are_shed_of_a_slow_trickle_and_none_of_other_callers(start_front):
    node = start_front()
    first_shed(node)
    statuses = [node.get("/fail").status for _ in zip(range(80), every(1 / 12))]
    assert 70 <= statuses.count(503) <= 74
    assert node.get("/", source="127.0.0.2").status == 200


def test_a_service_that_turns_slow_is_limited_across_a_reload(start_front):
    node = start_front(workers=2)
    wait_until(lambda: node.statuses(20) and node.metrics()[BASELINE] > 0, "a baseline")
    with crowd(node, "/slow"):
        wait_until(lambda: node.metrics()[SHED] > 0, "shedding")
    node.reload()
    assert node.metrics()[LIMIT] > 0


def test_a_stated_latency_needs_no_healthy_past_and_the_limit_recovers(start_front):
    node = start_front("headgate_adaptive shop latency=150ms;")
    with crowd(node, "/slow"):
        wait_until(lambda: node.metrics().get(SHED), "shedding")
    with crowd(node, "/", clients=4):
        wait_until(lambda: node.metrics()[LIMIT] > 4, "the limit has room for every client")


@pytest.mark.parametrize("order, first, last", [
    ("", "free", "pro"), ("headgate_shed_order pro free;", "pro", "free")])
def test_plans_are_shed_in_order(start_front, order, first, last):
    node = start_front("headgate_adaptive shop; headgate_limit $arg_plan;", f"""
        headgate_plan free rate=10000r/s; headgate_plan pro rate=50000r/s; {order}""")
    first_shed(node, f"/fail?plan={first}")
    rounds = [(node.statuses(20, f"/fail?plan={first}"), node.get(f"/?plan={last}").status)
              for _ in range(20)]
    assert sum(statuses.count(503) for statuses, _ in rounds) > 100
    assert [status for _, status in rounds] == [200] * 20


def test_services_are_judged_apart_by_a_variable(start_front):
    node = start_front("headgate_adaptive $arg_service;")
    first_shed(node, "/fail?service=shop")
    assert node.statuses(20, "/?service=blog") == [200] * 20
    for name in ("", "off", 'a"b'):
        assert node.statuses(40, f"/fail?service={name}") == [500] * 40
    assert "no adaptive limit applies" in node.log()
    assert sum("adaptive_shed" in name for name in node.metrics()) == 2


def test_tolerated_failures_and_the_limiters_refusals_shed_nothing(start_front, shop):
    assert start_front("headgate_adaptive shop errors=100%;").statuses(100, "/fail") == [500] * 100

    refusing = start_front("headgate_adaptive shop; headgate_limit plan;", f"""
        headgate_plan plan rate=1r/s; headgate_redis redis://127.0.0.1:{free_port()};""")
    assert refusing.statuses(100) == [503] * 100
    metrics = refusing.metrics()
    assert [metrics[name] for name in (SHED, FAILING, IN_FLIGHT, BASELINE)] == [0] * 4


def test_an_unreachable_service_fails_whatever_the_error_page_says(start_node):
    node = start_node("", f"""
        headgate_adaptive shop;
        location / {{ proxy_pass http://127.0.0.1:{free_port()}; error_page 502 =200 /sorry; }}
        location = /sorry {{ empty_gif; }}""")
    assert node.get().status == 200
    first_shed(node)


def test_streams_websockets_and_clients_that_left_take_no_room(start_front, shop, cleanup):
    node = start_front()
    assert begin_request(cleanup, node, "/stream").recv(12) == b"HTTP/1.1 200"
    assert cleanup.enter_context(websocket.WebSocket(node.port, "/socket")).echoes()
    assert node.metrics()[IN_FLIGHT] == 0

    client = begin_request(cleanup, node, "/hold")
    wait_until(lambda: node.metrics()[IN_FLIGHT] == 1, "the request is counted")
    client.close()
    wait_until(lambda: "499" in (node.folder / "access.log").read_text(), "nginx notices")
    assert (node.metrics()[IN_FLIGHT], node.metrics()[FAILING]) == (0, 0)


def test_the_places_of_a_killed_worker_come_back(start_front, cleanup):
    node = start_front()
    for _ in range(5):
        begin_request(cleanup, node, "/hold")
    wait_until(lambda: node.metrics().get(IN_FLIGHT), "the requests are counted")
    node.kill_worker(node.workers()[0])
    wait_until(lambda: node.metrics()[IN_FLIGHT] == 0, "the places lapse")
    assert node.get().status == 200


@pytest.mark.parametrize("http, message", [
    ("headgate_adaptive 'my shop';", "letters, digits"),
    ("headgate_adaptive shop errors=10;", "percentage"),
    ("headgate_adaptive shop errors=101%;", "percentage"),
    ("headgate_adaptive shop latency=50;", "50"),
    ("headgate_adaptive a; headgate_adaptive b;", "given twice"),
    ("headgate_shed_order gold;", 'unknown plan "gold"'),
    ("headgate_plan a rate=1r/s; headgate_shed_order a a;", "named twice"),
])
def test_mistakes_are_named(new_folder, http, message):
    result = check_config(new_folder(), http)
    assert result.returncode == 1 and message in result.stderr


def test_a_registration_turns_it_on(start_gateway, shop):
    gateway = start_gateway(shedOrder=["free"], services=[
        {"name": "fixed", "uri": shop.uri, "routes": {"path": "/f/**", "stripPrefix": 1},
         "adaptive": {"latencyMs": 5000, "errorPercent": 20}}])
    gateway.register("shop", shop.uri, "/**", adaptive=True)
    gateway.register("plain", shop.uri, [{"path": "/p/**", "stripPrefix": 1}], adaptive=False)

    shed = first_shed(gateway)
    assert "overloaded" in shed.json()["detail"] and shed.headers["Retry-After"] == "1"
    assert gateway.metrics()[SHED] == 1
    first_shed(gateway, "/f/fail")
    assert {gateway.get("/p/fail").status for _ in range(60)} == {500}
    assert {name: entry.get("adaptive") for name, entry in gateway.services().items()} == {
        "shop": True, "plain": None, "fixed": {"latencyMs": 5000, "errorPercent": 20}}

    for wrong in ("yes", {"errorPercent": 101}, {"latency": 5}):
        reply = gateway.post("shop", shop.uri, "/**", adaptive=wrong)
        assert reply.status == 400 and "adaptive" in reply.text
