"""A service that hangs harms only itself."""

import os
import select
import signal
import socket
import threading

from harness.gateway import HEADGATE
from harness.streams import send_get
from harness.system import wait_until


class HungService:
    """Takes connections, and never answers."""

    def __init__(self, cleanup):
        self._cleanup = cleanup
        self._listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.uri = f"http://127.0.0.1:{self._listener.getsockname()[1]}"

    def open_request(self, gateway, path):
        """The caller's socket once the request has come here, or None if it is refused."""
        client = self._cleanup.enter_context(send_get(gateway.port, path))
        if self._listener in select.select([client, self._listener], [], [], 30)[0]:
            self._cleanup.enter_context(self._listener.accept()[0])
            return client
        assert b"too many open requests" in client.recv(4096)
        client.close()
        return None

    def open_until_refused(self, gateway, path):
        """Returns how many it opened."""
        return next(count for count in range(400) if not self.open_request(gateway, path))


def test_services_that_hang_leave_connections_for_the_others(start_gateway, service, cleanup):
    gateway = start_gateway(command=["prlimit", "--nofile=256", HEADGATE], nginx={"workers": 1})
    gateway.register("well", service.uri, "/well")
    for name, fewest, most in (("first", 70, 85), ("second", 20, 30)):
        hung = HungService(cleanup)
        gateway.register(name, hung.uri, f"/{name}")
        assert fewest <= hung.open_until_refused(gateway, f"/{name}") <= most
        assert gateway.get("/well").status == 200
        assert gateway.post("well", service.uri, "/well").status == 200
        assert gateway.admin("GET", "/healthz").status == 200
    assert gateway.metrics()["gateway_open_requests_refused_total"] >= 2
    assert '"first" has too many open requests' in gateway.log()


def test_a_stated_bound_holds_for_the_node_and_refusals_are_free(start_gateway, service, cleanup):
    gateway = start_gateway(plans={"free": {"quota": 100, "window": "1h"}}, nginx={"workers": 3})
    hung = HungService(cleanup)
    gateway.register("well", service.uri, "/well")
    gateway.register("slow", hung.uri, "/slow", maxOpenRequests=6)
    held = []
    for worker in gateway.each_worker_alone():
        held += [hung.open_request(gateway, "/slow") for _ in range(2)]
    assert all(held)

    # The count outlasts a new version of the service, and even its absence.
    gateway.admin("DELETE", "/internal/service/slow")
    gateway.wait_for_status("/slow", 404)
    gateway.register("slow", hung.uri, ["/slow", "/more"], maxOpenRequests=6)
    refusals = [gateway.get("/slow") for _ in range(10)]
    assert {(reply.status, reply.headers["Retry-After"]) for reply in refusals} == {(503, "1")}
    assert gateway.get("/well").headers["X-RateLimit-Remaining"] == str(100 - 6 - 1)

    # A caller that leaves gives its place up, and so does a worker that dies.
    held.pop(0).close()
    assert wait_until(lambda: hung.open_until_refused(gateway, "/slow")) == 1
    gateway.expected_alerts.append("exited on signal 9")
    os.kill(worker, signal.SIGKILL)
    assert wait_until(lambda: hung.open_until_refused(gateway, "/slow")) >= 2


def test_keys_that_are_being_looked_up_hold_no_place(start_gateway, service, redis_server, cleanup):
    gateway = start_gateway(redis={"url": redis_server.url, "timeout": "10s"}, nginx={"workers": 1})
    gateway.register("shop", service.uri, {"path": "/shop", "exempt": True}, maxOpenRequests=2)
    redis_server.freeze()
    strangers = [cleanup.enter_context(gateway.connect()).http for _ in range(4)]
    for number, stranger in enumerate(strangers):
        stranger.request("GET", "/shop", headers={"X-API-Key": f"unknown-{number:030}"})
    assert gateway.get("/nowhere").status == 404  # so the worker has taken those
    assert gateway.get("/shop").status == 200
    redis_server.thaw()
    assert [stranger.getresponse().status for stranger in strangers] == [401] * 4


def test_the_cache_answers_while_its_service_is_full(start_gateway, service, cleanup):
    gateway = start_gateway(plans={"free": {"quota": 100, "window": "1h"}}, nginx={"workers": 1})
    released = threading.Event()
    cleanup.callback(released.set)
    service.handlers["/held"] = lambda handler: released.wait(30) and handler.reply()
    gateway.register("shop", service.uri, {"path": "/**", "cacheSeconds": 600}, maxOpenRequests=1)
    assert gateway.get("/known").status == 200
    cleanup.enter_context(send_get(gateway.port, "/held"))
    wait_until(lambda: ("GET", "/held") in service.requests)

    refusal = gateway.get("/new")
    assert (refusal.status, refusal.headers["Retry-After"]) == (503, "1")
    assert refusal.json()["status"] == 503 and "too many open requests" in refusal.text
    hit = gateway.get("/known")
    assert (hit.status, hit.headers["X-RateLimit-Remaining"]) == (200, "97")
    assert service.requests == [("GET", "/known"), ("GET", "/held")]
    released.set()
    gateway.wait_for_status("/new", 200)
