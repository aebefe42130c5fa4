"""Metrics by service, and trace ids in the access log."""

import json
import socket
import threading
import time

from harness.system import wait_until


def requests_of(metrics, name):
    return [metrics[f'gateway_service_requests_total{{service="{name}",code="{code}xx"}}']
            for code in range(2, 6)]


def test_each_service_has_its_requests_and_latency(start_gateway, service):
    gateway = start_gateway(plans={"free": {"quota": 4, "window": "1h"}})
    service.handlers = {
        "/a/moved": lambda request: request.reply(status=302),
        "/a/broken": lambda request: request.reply(status=500),
        "/b/slow": lambda request: time.sleep(0.12) or request.reply()}
    for name in "ab":
        gateway.register(name, service.uri, f"/{name}/**")
    paths = ["/a/broken", "/a/moved", "/b/slow", "/a", "/a", "/a", "/nowhere"]
    assert [gateway.get(path).status for path in paths] == [500, 302, 200, 200, 200, 429, 404]

    gateway.register("a", service.uri, ["/a/**", "/more"])
    gateway.reload_nginx()
    metrics = gateway.metrics()
    assert (requests_of(metrics, "a"), requests_of(metrics, "b")) == ([2, 1, 1, 1], [1, 0, 0, 0])
    latency = "gateway_service_latency_seconds"
    assert metrics[latency + '_count{service="a"}'] == 4  # without the refusal
    assert metrics[latency + '_bucket{service="b",le="0.1"}'] == 0
    assert metrics[latency + '_bucket{service="b",le="+Inf"}'] == 1
    assert metrics[latency + '_sum{service="b"}'] > 0.1


def test_a_caller_who_gives_up_is_counted(gateway, service, cleanup):
    released = threading.Event()
    cleanup.callback(released.set)
    service.handlers["/hang"] = lambda request: released.wait()
    gateway.register("s", service.uri, "/**")
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(b"GET /hang HTTP/1.1\r\nHost: a\r\n\r\n")
        wait_until(lambda: service.requests, "the service has the request")
    wait_until(lambda: gateway.metrics().get('gateway_service_latency_seconds_count{service="s"}'))
    assert requests_of(gateway.metrics(), "s") == [0, 0, 1, 0]


def test_the_access_log_has_the_id_of_a_valid_traceparent(gateway, service):
    trace, parent = "1f" * 16, "2e" * 8
    valid = [f"00-{trace}-{parent}-01", f"01-{trace}-{parent}-00-more"]
    invalid = [f"ff-{trace}-{parent}-01", f"00-{trace}-{parent}-01-more", f"00-{trace}-{parent}",
               f"00-{'0' * 32}-{parent}-01", f"00-{trace}-{'0' * 16}-01",
               f"00-{trace.upper()}-{parent}-01", f'00-"{trace[1:]}-{parent}-01', "",
               f"01-{trace}-{parent}-01x"]
    gateway.register("s", service.uri, "/**")
    for number, header in enumerate(valid + invalid):
        received = gateway.get(f"/{number}", {"Traceparent": header}).json()["headers"]
        assert received.get("traceparent", "") == header

    log = gateway.state / "access.log"
    wait_until(lambda: log.read_text().count("\n") == len(valid + invalid), "the access log")
    assert {line["path"]: line["traceId"] for line in map(json.loads, log.read_text().splitlines())
            if "traceId" in line} == {"/0": trace, "/1": trace}
