"""GET /internal/status: the fleet's nodes and their traffic."""

import json
import signal

from harness.system import wait_until


def status(gateway):
    return gateway.admin("GET", "/internal/status", token=gateway.token).json()


def reports(gateway):
    """By public port."""
    return {int(node["report"]["listen"].split(":")[1]): node for node in status(gateway)["nodes"]}


def test_each_request_is_allowed_refused_or_failed(start_gateway, service):
    gateway = start_gateway(plans={"free": {"rate": "5/h", "burst": 5}})
    service.handlers["/broken"] = lambda request: request.reply(status=500)
    gateway.register("s", service.uri, "/**")
    paths = ["/a"] * 3 + ["/broken"] * 2 + ["/a"] * 3
    assert [gateway.get(path).status for path in paths] == [200] * 3 + [500] * 2 + [429] * 3
    assert gateway.get("/a", {"X-API-Key": "unknown"}).status == 401

    def settled():
        traffic = reports(gateway)[gateway.port]["report"]["traffic"]
        return traffic["latency"]["counts"][-1] == 9 and traffic

    wait_until(lambda: reports(gateway), "the first report")
    traffic = wait_until(settled, "a report of every request")
    assert (traffic["allowed"], traffic["refused"], traffic["failed"]) == (3, 4, 2)
    assert len(traffic["latency"]["counts"]) == len(traffic["latency"]["boundsSeconds"]) + 1


def test_a_stopped_node_leaves_and_a_killed_one_falls_silent(start_gateway, redis_server):
    watcher, stopped, killed = (start_gateway(redis=redis_server.url) for _ in range(3))
    wait_until(lambda: len(reports(watcher)) == 3, "three nodes")
    assert [port for port, node in reports(watcher).items() if node["self"]] == [watcher.port]
    assert redis_server.client.pttl("hg:nodes") > 0

    stopped.stop()
    killed.stop(signal.SIGKILL)
    wait_until(lambda: reports(watcher)[killed.port]["ageSeconds"] > 2, "an old report")
    assert reports(watcher).keys() == {watcher.port, killed.port}


def test_old_damaged_and_newer_reports_do_no_harm(start_gateway, redis_server):
    now = redis_server.client.time()[0] * 1000
    redis_server.client.hset("hg:nodes", mapping={
        "old": f"{now - 121_000} {json.dumps({'format': 1})}", "no time": "x",
        "newer": f"{now} {json.dumps({'format': 2})}", "damaged": f"{now} {{"})
    gateway = start_gateway(redis=redis_server.url)
    others = {node["id"]: node["report"] for node in status(gateway)["nodes"] if not node["self"]}
    assert others == {"newer": None, "damaged": None}
    assert not {"old", "no time"} & set(redis_server.client.hkeys("hg:nodes"))


def test_the_registration_token_and_other_sites_get_nothing(start_gateway):
    gateway = start_gateway(admin={"registrationToken": "r" * 16})
    assert gateway.admin("GET", "/internal/status", token="r" * 16).status == 401
    assert gateway.admin("GET", f"/internal/status?token={gateway.token}").status == 401
    preflight = gateway.admin("OPTIONS", "/internal/status", headers={
        "Origin": "https://elsewhere.example", "Access-Control-Request-Method": "GET"})
    assert preflight.status == 405 and "Access-Control-Allow-Origin" not in preflight.headers
    assert "frame-ancestors 'none'" in gateway.admin("GET", "/status").headers[
        "Content-Security-Policy"]
    assert gateway.get("/status").status == 404
