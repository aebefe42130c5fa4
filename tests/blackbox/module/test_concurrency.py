"""Plans that limit the requests in progress."""

import socket

import pytest

from harness.system import free_port, wait_until
from harness.traffic import every

PLAN = "headgate_plan p concurrency=2;"


@pytest.fixture
def server(upstream):
    return (f"headgate_limit p; location / {{ proxy_pass {upstream.url}; }}"
            f"location /broken {{ proxy_pass http://127.0.0.1:{free_port()}; }}")


@pytest.fixture
def hold(cleanup, upstream):
    """Starts a request that stays at the upstream, and returns its connection."""
    def start(node):
        before = len(upstream.seen)
        client = cleanup.enter_context(socket.create_connection(("127.0.0.1", node.port)))
        client.sendall(b"GET /hold HTTP/1.0\r\n\r\n")
        wait_until(lambda: len(upstream.seen) > before, "the request to reach the upstream")
        return client

    return start


def test_slots_come_back_on_finish_error_and_abort(start_node, any_store, server, hold):
    node = start_node(any_store + PLAN, server, workers=2)
    first = hold(node)
    # A worker frees a slot just after the reply, so on another worker a request could overtake it.
    client = node.connect()
    assert [client.get(path).status for path in ["/", "/broken"] * 3] == [200, 502] * 3
    assert client.get("/metrics").status == 200
    second = hold(node)
    reply = node.get()
    assert (reply.status, reply.json()["limit"], reply.headers["Retry-After"]) == (
        429, "concurrency=2", "1")
    first.close()
    wait_until(lambda: node.get().status == 200, "the slot of the aborted request")
    second.close()


def test_slots_are_shared_by_the_fleet_for_longer_than_a_lease(start_fleet, server, hold, upstream):
    nodes = start_fleet(3, PLAN, server)
    hold(nodes[0])
    hold(nodes[1])
    for _ in every(0.01, lasting=2):
        assert [node.get().status for node in nodes] == [429] * 3
    upstream.release.set()
    wait_until(lambda: nodes[2].get().status == 200)


def test_the_slots_of_a_worker_that_dies_return(start_node, any_store, server, hold):
    node = start_node(any_store + PLAN, server)
    hold(node)
    hold(node)
    assert node.get().status == 429
    node.kill_worker(node.workers()[0])
    wait_until(lambda: node.get().status == 200, "the dead worker's slots")


def test_slots_stay_taken_through_a_reload(start_node, any_store, server, hold, upstream):
    node = start_node(any_store + PLAN, server)
    hold(node)
    hold(node)
    node.begin_reload()
    wait_until(lambda: "gracefully shutting down" in node.log())
    assert node.get().status == 429
    upstream.release.set()
    wait_until(lambda: node.get().status == 200)
