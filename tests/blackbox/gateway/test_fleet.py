"""Nodes that share a Redis, and outages of either."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.system import wait_until
from harness.traffic import every

TTL = 4  # seconds; a busy machine may take half of them to start a gateway


@pytest.fixture
def pair(start_gateway, redis_server):
    plans = {"free": {"rate": "100000/s"}}
    return [start_gateway(redis=redis_server.url, plans=plans) for _ in range(2)]


def test_one_registry_for_all_nodes(pair, service):
    a, b = pair
    assert a.post("shop", service.uri, "/shop", ttlSeconds=TTL).status == 201
    # Heartbeats on the other node alone keep it alive past its TTL.
    for _ in every(0.1, lasting=TTL + 0.5):
        assert b.post("shop", service.uri, "/shop", ttlSeconds=TTL).status == 200
    assert b.post("shop", service.uri, "/shop").status == 200
    assert a.reloads() == b.reloads() == 1
    assert a.get("/shop").status == b.get("/shop").status == 200

    assert b.admin("DELETE", "/internal/service/shop").status == 204
    a.wait_for_status("/shop", 404)


def test_two_nodes_never_give_out_one_route_twice(pair, service):
    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(
            lambda i: pair[i % 2].post(f"s{i}", service.uri, f"/r{i // 2}").status, range(80)))
    assert all(sorted(statuses[i:i + 2]) == [201, 409] for i in range(0, 80, 2))
    assert pair[0].services().keys() == pair[1].services().keys()


def test_nodes_share_one_limit(start_gateway, redis_server, service):
    nodes = [start_gateway(redis=redis_server.url, plans={"free": {"quota": 10, "window": "1h"}},
                           services=[{"name": "shop", "uri": service.uri, "routes": "/**"}])
             for _ in range(2)]
    assert [nodes[i % 2].get("/").status for i in range(14)] == [200] * 10 + [429] * 4


def test_a_wiped_registry_is_restored_with_its_overrides(pair, redis_server, service):
    a, b = pair
    a.register("shop", service.uri, "/own")
    a.admin("PUT", "/internal/service/shop", {"routes": "/shop"})
    b.wait_for_status("/shop", 200)
    reloads = a.reloads()

    for wipe in (["FLUSHALL"], ["DEL", "hg:{registry}:services"]):
        redis_server.client.execute_command(*wipe)
        assert a.register("shop", service.uri, "/own").json()["overridden"]
        assert redis_server.client.hexists("hg:{registry}:services", "shop")
        assert b.services()["shop"]["routes"] == ["/shop"]
    assert a.reloads() == reloads


def test_an_outage_of_redis_expires_nothing(start_gateway, start_redis, service):
    redis_server = start_redis("--appendonly", "yes")
    gateway = start_gateway(redis=redis_server.url)
    gateway.register("shop", service.uri, "/shop")
    gateway.post("shop", service.uri, "/shop", ttlSeconds=TTL)
    redis_server.stop()
    stopped_at = time.monotonic()

    gateway.wait_for_status("/shop", 503)
    reply = gateway.post("shop", service.uri, "/shop")
    assert (reply.status, reply.headers["Retry-After"]) == (503, "1")
    assert gateway.metrics()["gateway_registry_up"] == 0

    # A node that starts now has the routes from its disk.
    gateway.stop()
    gateway.start()
    for _ in every(0.1, lasting=stopped_at + TTL + 2 - time.monotonic()):
        assert gateway.services()["shop"]["instances"][0]["secondsLeft"] is None
        assert (gateway.get("/shop").status, gateway.get("/other").status) == (503, 404)

    redis_server.start()
    assert wait_until(lambda: gateway.services()["shop"]["instances"][0]["secondsLeft"]) > 0.5
    assert gateway.post("shop", service.uri, "/shop").status == 200
    gateway.wait_for_status("/shop", 200)


def test_traffic_outlives_the_control_plane_which_then_gives_one_ttl(gateway, service):
    gateway.register("shop", service.uri, "/shop")
    gateway.post("shop", service.uri, "/shop", ttlSeconds=TTL)
    servers = gateway.pid_of("nginx"), gateway.pid_of("redis")
    gateway.stop(signal.SIGKILL)
    for _ in every(0.1, lasting=TTL + 2):
        assert gateway.get("/shop").status == 200

    gateway.start()
    assert gateway.services()["shop"]["instances"][0]["secondsLeft"] > 0.5
    assert (gateway.pid_of("nginx"), gateway.pid_of("redis")) == servers
    gateway.wait_for_status("/shop", 404)


@pytest.mark.parametrize("place", ["redis", "disk"])
def test_data_of_a_newer_release_is_refused(new_gateway, redis_server, place):
    gateway = new_gateway(redis=redis_server.url)
    if place == "redis":
        redis_server.client.hset("hg:{registry}:meta", "format", 2)
    else:
        gateway.state.mkdir()
        (gateway.state / "registry.jsonl").write_text('{"format": 2}\n')
    gateway.launch()
    assert gateway.process.popen.wait(20) == 1
    assert "format 2" in gateway.log()
