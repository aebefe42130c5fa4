"""Requests that wait for Redis, and a Redis that does not answer."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.client import request
from harness.system import wait_until
from harness.traffic import concurrently, limited

PLAN = "headgate_plan p quota=100 window=1h;"


@pytest.fixture
def start_patient(start_node, redis_server):
    """A node whose requests stay parked for as long as the test keeps Redis frozen."""
    def start(server, http=""):
        node = start_node(f"headgate_redis {redis_server.url} timeout=20s; {PLAN} {http}", server)
        assert node.get("/?key=warm-up").status == 200
        redis_server.freeze()
        return node

    return start


def wait_for_calls(node, count):
    """For more than `count` calls. Each new key makes one."""
    wait_until(lambda: node.metrics()["gateway_lease_calls_total"] > count, "parked requests")


def test_a_client_may_leave_while_parked(start_patient, redis_server):
    node = start_patient(limited("p key=$arg_key"))
    with socket.create_connection(("127.0.0.1", node.port)) as client:
        client.sendall(b"GET /?key=a HTTP/1.1\r\nHost: x\r\n\r\n")
        wait_for_calls(node, 1)
    wait_until(lambda: "499 - - -" in node.verdicts(1), "the request to end")
    redis_server.thaw()
    assert node.get("/?key=a").headers["X-RateLimit-Remaining"] == "99"


def test_a_large_post_waits_whole(start_patient, redis_server, upstream):
    node = start_patient("location / { headgate_limit p key=$arg_key; client_max_body_size 0;"
                         f"proxy_pass {upstream.url}; }}")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(request, node.port, "POST", "/?key=a", body=b"x" * 20_000_000)
        wait_for_calls(node, 1)
        redis_server.thaw()
        assert reply.result().json()["size"] == 20_000_000


def test_a_reload_lets_parked_requests_finish(start_patient, redis_server):
    node = start_patient(limited("p key=$arg_key"))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(node.get, "/?key=a")
        wait_for_calls(node, 1)
        old = node.begin_reload()
        wait_until(lambda: "gracefully shutting down" in node.log())
        redis_server.thaw()
        assert reply.result().status == 200
    wait_until(lambda: not old & set(node.workers()), "the old worker exits")


def test_a_worker_that_was_paused_does_not_blame_redis(start_node, redis_server):
    node = start_node(f"headgate_redis {redis_server.url} timeout=1s; {PLAN}", limited("p"))
    [worker] = node.workers()
    wait_until(lambda: redis_server.client.pubsub_numsub("hg:notices")[0][1], "the node connects")
    redis_server.freeze()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(node.get)
        wait_for_calls(node, 0)
        os.kill(worker, signal.SIGSTOP)
        redis_server.thaw()
        time.sleep(1.2)  # the fault itself: a pause that outlasts the time-out
        os.kill(worker, signal.SIGCONT)
        assert reply.result().status == 200


def test_only_so_many_requests_are_parked(start_patient, redis_server):
    node = start_patient(limited("p key=$arg_key"), "headgate_max_parked 3;")
    with ThreadPoolExecutor(3) as pool:
        parked = [pool.submit(node.get, f"/?key={i}") for i in range(3)]
        wait_for_calls(node, 3)
        assert node.get("/?key=one-more").status == 503
        redis_server.thaw()
        assert [reply.result().status for reply in parked] == [200] * 3


@pytest.mark.parametrize("fault, cure", [("stop", "start"), ("freeze", "thaw")])
def test_without_redis_requests_get_503_until_it_returns(start_node, redis_server, fault, cure):
    node = start_node(f"headgate_redis {redis_server.url}; {PLAN}",
                      limited("p key=$request_id") + limited("p shadow", "/shadow"))
    wait_until(lambda: node.get().status == 200)
    getattr(redis_server, fault)()
    reply = node.get()
    assert (reply.status, reply.json()["status"], reply.headers["Retry-After"]) == (503, 503, "1")
    assert concurrently([node.port], 100) == {503: 100}
    assert node.get("/shadow").status == 200
    wait_until(lambda: node.metrics()["gateway_limiter_redis_up"] == 0)
    getattr(redis_server, cure)()
    wait_until(lambda: node.get().status == 200, "service to resume")


def test_local_tokens_are_spent_before_requests_fail(start_node, redis_server):
    node = start_node(f"headgate_redis {redis_server.url} timeout=5s; {PLAN}", limited("p"))
    assert node.statuses(10) == [200] * 10
    redis_server.stop()
    statuses = node.statuses(100)
    served = statuses.count(200)
    assert 0 < served < 90
    assert statuses == [200] * served + [503] * (100 - served)


def test_nginx_starts_and_reloads_while_redis_is_down(start_node, redis_server, store):
    redis_server.stop()
    node = start_node(store + PLAN, limited("p"))
    node.reload()
    assert node.get().status == 503
    redis_server.start()
    wait_until(lambda: node.get().status == 200)


def test_a_redis_without_memory_refuses_and_the_log_says_so(start_node, redis_server, store):
    node = start_node(store + PLAN, limited("p"))
    redis_server.client.config_set("maxmemory", 1)
    assert node.get().status == 503
    assert "OOM" in node.log()
    redis_server.client.config_set("maxmemory", 0)
    wait_until(lambda: node.get().status == 200)
