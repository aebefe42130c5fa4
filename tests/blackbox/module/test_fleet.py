"""Several nodes on one Redis."""

import os
import signal
import time

import pytest

from harness.counters import counter_keys
from harness.nginx import wrong_clock
from harness.system import PRELOAD, wait_until
from harness.traffic import Load, concurrently, every, limited

HUNDRED = "headgate_plan p quota=100 window=1h;"


def ports(nodes):
    return [node.port for node in nodes]


def test_a_quota_is_exact_under_concurrent_requests(start_fleet):
    nodes = start_fleet(3, HUNDRED, limited("p"), workers=4, listen="reuseport")
    assert concurrently(ports(nodes), 1000, clients=60) == {200: 100, 429: 900}


@pytest.mark.parametrize("limit", ["quota=100 window=1h", "rate=1r/h burst=100"])
@pytest.mark.parametrize("run", [1, 4])
def test_a_client_that_visits_all_nodes_gets_its_first_twenty(start_fleet, limit, run):
    nodes = start_fleet(3, f"headgate_plan p {limit};", limited("p cost=5"))
    assert [nodes[i // run % 3].get().status for i in range(30)] == [200] * 20 + [429] * 10


def test_tokens_that_other_nodes_hold_are_recalled(start_fleet):
    *others, last = start_fleet(3, HUNDRED, limited("p"))
    for node in others:
        assert node.statuses(15) == [200] * 15
    assert last.statuses(71) == [200] * 70 + [429]


def test_stacked_limits_across_nodes_waste_nothing(start_fleet):
    plans = "headgate_plan user quota=5 window=1h; headgate_plan team quota=10 window=1h;"
    nodes = start_fleet(3, plans, limited("team key=t; user key=$arg_user"))
    assert concurrently(ports(nodes), 50, "/?user=a") == {200: 5, 429: 45}
    assert [nodes[i % 3].get("/?user=b").status for i in range(6)] == [200] * 5 + [429]


def test_a_flood_never_exceeds_burst_plus_rate(start_fleet, redis_server):
    nodes = start_fleet(3, "headgate_plan p rate=50r/s;", limited("p"), workers=2)
    began = time.monotonic()
    statuses = concurrently(ports(nodes), 6000)
    elapsed = time.monotonic() - began
    assert set(statuses) == {200, 429}
    assert 50 < statuses[200] <= 50 + 50 * elapsed
    assert redis_server.script_calls() < 100 + 600 * elapsed


def test_requests_further_apart_than_a_lease_are_charged_once_each(start_node, store):
    node = start_node(store + HUNDRED, limited("p"))
    assert node.statuses(3) == [200] * 3
    for remaining, _ in zip(range(96, 85, -1), every(1.4)):
        assert node.get().headers["X-RateLimit-Remaining"] == str(remaining)


def test_a_node_that_stops_hands_its_leases_back(start_fleet):
    leaving, staying = start_fleet(2, HUNDRED, limited("p"))
    assert leaving.statuses(30) == [200] * 30
    leaving.stop()
    assert staying.statuses(71) == [200] * 70 + [429]


def test_a_killed_node_leaves_counters_that_expire(start_fleet, redis_server):
    plans = "headgate_plan p rate=1000r/m; headgate_plan p quota=100000 window=1h;"
    victim, other = start_fleet(2, plans, limited("p key=secret-key"))
    with Load([victim.port]) as load:
        wait_until(lambda: len(load.statuses) > 100)
        os.killpg(victim.process.pid, signal.SIGKILL)
    ttls = {key.split(":")[2]: redis_server.client.ttl(key)
            for key in counter_keys(redis_server.client)}
    assert 0 < ttls["r"] <= 21 * 60 + 5 and 3500 < ttls["q"] <= 3600
    assert not any("secret-key" in key for key in redis_server.client.keys())
    assert other.get().status == 200


def test_a_killed_worker_takes_no_tokens_with_it(start_fleet):
    [node] = start_fleet(1, HUNDRED, limited("p"))
    assert node.statuses(30) == [200] * 30
    node.kill_worker(node.workers()[0])
    statuses = [status for status in node.statuses(80) if status != 503]
    assert statuses[:71] == [200] * 70 + [429]


def test_no_client_notices_script_flush(start_fleet, redis_server):
    nodes = start_fleet(2, "headgate_plan p rate=100000r/s;", limited("p key=$request_id"))
    with Load(ports(nodes)) as load:
        for flushes in range(1, 6):
            redis_server.client.script_flush()
            wait_until(lambda: len(load.statuses) > 50 * flushes)
    assert set(load.statuses) == {200}


def test_every_node_follows_a_plan_that_changes_under_load(start_fleet, store):
    def plan(size):
        return f"{store} headgate_plan p quota={size} window=1h;"

    nodes = start_fleet(2, "headgate_plan p quota=100000 window=1h;", limited("p"))
    with Load(ports(nodes)) as load:
        wait_until(lambda: len(load.statuses) > 50)
        for node in nodes:
            node.reload(http=plan(10))
            assert node.get().status == 429
    for node in nodes:
        node.reload(http=plan(100000))
    # A connection that is reset by a reload was closed before its request was read.
    used = load.statuses.count(200) + 1
    assert int(nodes[0].get().headers["X-RateLimit-Remaining"]) == 100000 - used


@pytest.mark.skipif(bool(PRELOAD), reason="libfaketime hangs beside the sanitizer's runtime")
def test_a_node_with_a_wrong_clock_gives_the_same_total(start_node, store):
    late = wrong_clock("-10s")
    nodes = [start_node(store + HUNDRED, limited("p"), env=env) for env in ({}, late)]
    assert concurrently(ports(nodes), 300) == {200: 100, 429: 200}
