"""The upstream config, which nginx's workers reload in place."""

import json
import os
import resource
import signal

import pytest

from harness.gateway import is_alive
from harness.service import make_certificate
from harness.streams import Streams, keep_posting
from harness.system import NGINX, PRELOAD, Process, is_listening, status_of, wait_until


def file_with(gateway, text):
    [file] = [file for file in (gateway.state / "upstreams").iterdir() if text in file.read_text()]
    return file


def wait_for_good_copy(gateway, file):
    copy = gateway.state / "upstreams.good" / file.name
    wait_until(lambda: copy.exists() and copy.read_text() == file.read_text(), "the good copy")
    return copy


def stop_everything(gateway):
    servers = [gateway.pid_of("nginx"), gateway.pid_of("redis")]
    gateway.stop(signal.SIGKILL)
    for pid in servers:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not any(map(is_alive, servers)))


def start_nginx_alone(gateway, cleanup):
    nginx = Process(["env", "-C", gateway.state / "spool", NGINX, "-e", "stderr", "-c",
                     gateway.state / "nginx.conf"], gateway.folder / "nginx.log")
    cleanup.callback(nginx.stop)
    return nginx


def test_no_kind_of_change_replaces_a_worker_or_cuts_a_stream(start_gateway, start_service,
                                                              new_folder):
    tls = make_certificate(new_folder(), "localhost")
    gateway = start_gateway(reload={"grace": "1ms", "generations": 1}, proxy={"caFile": tls[0]})
    live, other, secure = start_service("live"), start_service("other"), start_service(tls=tls)
    gateway.register("live", live.uri, "/live/**")
    workers = gateway.workers()
    with Streams(gateway.port, live) as streams:
        for uri, route, more in [
                (other.uri, {}, {}), (secure.uri, {}, {}), (other.uri, {"cacheSeconds": 5}, {}),
                (other.uri, {"limit": {"concurrency": 5}, "shadow": True}, {"adaptive": True}),
                (other.uri, {}, {"health": {"path": "/"}, "maxOpenRequests": 5})] * 8:
            gateway.register("other", uri, {"path": "/other", **route}, **more)
            assert gateway.get("/other").status == 200
            gateway.admin("DELETE", "/internal/service/other")
            gateway.wait_for_status("/other", 404)
        assert gateway.reload_settings(plans={"free": {"quota": 77, "window": "day"}},
                                       services=[{"name": "f", "uri": other.uri, "routes": "/f"}])
        assert gateway.get("/f").headers["X-RateLimit-Limit"] == "77"
        gateway.admin("DELETE", "/internal/service/live")
        gateway.wait_for_status("/live/ws", 404)
        streams.assert_uncut()
    assert gateway.workers() == workers
    assert gateway.metrics()["gateway_reloads_total"] == 0


def test_keep_alive_posts_see_no_error_while_their_service_changes(gateway, service):
    gateway.register("steady", service.uri, "/steady")
    with keep_posting(gateway, "/steady") as sent:
        for i in range(30):
            gateway.register("steady", service.uri, ["/steady", f"/s{i}"])
    assert sum(sent) == len(service.requests)
    assert gateway.reloads() == 31


def test_once_a_change_shows_it_shows_on_every_worker(start_gateway, service, cleanup):
    gateway = start_gateway(nginx={"workers": 4})
    clients = []
    for _ in gateway.each_worker_alone():
        clients.append(cleanup.enter_context(gateway.connect()))
        assert clients[-1].get("/").status == 404
    for i in range(20):
        gateway.post("shop", service.uri, f"/s{i}")
        wait_until(lambda: clients[i % 4].get(f"/s{i}").status == 200)
        assert [client.get(f"/s{i}").status for client in clients] == [200] * 4
        assert [client.get(f"/s{i - 1}").status for client in clients] == [404] * 4


def test_plans_come_and_go_in_place_and_keep_what_was_used(start_gateway, service):
    free = {"quota": 5, "window": "1h"}
    gateway = start_gateway(plans={"free": free},
                            services=[{"name": "shop", "uri": service.uri, "routes": "/**"}])
    workers = gateway.workers()
    assert gateway.get("/").headers["X-RateLimit-Remaining"] == "4"
    assert gateway.reload_settings(plans={"free": {**free, "quota": 9}, "gold": free})
    wait_until(lambda: gateway.get("/").headers["X-RateLimit-Limit"] == "9")
    assert int(gateway.get("/").headers["X-RateLimit-Remaining"]) <= 6
    key = {"X-API-Key": gateway.issue_key("acme", "gold")["key"]}
    assert gateway.get("/", key).headers["X-RateLimit-Limit"] == "5"
    assert gateway.reload_settings(plans={"free": {**free, "quota": 8}})
    assert gateway.get("/", key).headers["X-RateLimit-Limit"] == "5"  # a plan in use stays
    assert gateway.workers() == workers


@pytest.mark.parametrize("damage, cause", [
    (lambda file: file.write_text(file.read_text()[:-30]), "it is cut short"),
    (lambda file: file.write_bytes(b"\0" * 100), "it is cut short"),
    (lambda file: file.write_text(file.read_text().replace("auth=", "auht=")), 'line 4: "auht='),
    (lambda file: file.write_text(file.read_text().replace("address=1", "address=x")), "not an IP"),
    (lambda file: file.write_text(file.read_text().removesuffix("end\n") + file.read_text()),
     '"shop" stands twice'),
    (lambda file: file.unlink(), "No such file")])
def test_a_damaged_file_leaves_the_last_good_table_and_is_mended(start_gateway, service, damage,
                                                                 cause):
    gateway = start_gateway(nginx={"workers": 1})
    gateway.register("shop", service.uri, {"path": "/shop", "auth": "required"})
    file = file_with(gateway, "service shop")
    good = file.read_text()
    gateway.process.signal(signal.SIGSTOP)
    damage(file)
    wait_until(lambda: f"upstream config stays: {file}" in gateway.log(), "the worker's complaint")
    assert cause in gateway.log()
    assert gateway.get("/shop").status == 401

    gateway.process.signal(signal.SIGCONT)
    wait_until(lambda: file.exists() and file.read_text() == good, "the file is written again")
    gateway.settle()


def test_a_worker_that_replaces_a_dead_one_has_the_current_routes(start_gateway, service):
    gateway = start_gateway(nginx={"workers": 1})
    gateway.register("shop", service.uri, "/shop")
    gateway.expected_alerts.append("exited on signal 9")
    gateway.process.signal(signal.SIGSTOP)
    [worker] = gateway.workers()
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not is_alive(worker))
    assert gateway.get("/shop").status == 200


def test_nginx_starts_from_its_files_with_the_control_plane_and_redis_away(gateway, service,
                                                                           cleanup):
    gateway.register("shop", service.uri, {"path": "/shop", "exempt": True})
    stop_everything(gateway)
    nginx = start_nginx_alone(gateway, cleanup)
    nginx.wait_for(lambda: is_listening(gateway.port), "nginx listens")
    assert (gateway.get("/shop").status, gateway.get("/other").status) == (200, 404)


@pytest.mark.parametrize("damage, cause", [
    (lambda file: file.write_text(""), "it is cut short"),
    (lambda file: file.write_text(file.read_text().replace("auth=", "auht=")), '"auht='),
    (lambda file: file.unlink(), "No such file")])
def test_nginx_starts_from_the_copy_of_a_damaged_file(gateway, service, cleanup, damage, cause):
    gateway.register("shop", service.uri, {"path": "/shop", "exempt": True})
    gateway.register("shop", service.uri, [{"path": "/shop", "auth": "required"},
                                           {"path": "/open", "exempt": True}])
    file = file_with(gateway, "service shop")
    copy = wait_for_good_copy(gateway, file)
    stop_everything(gateway)
    damage(file)
    nginx = start_nginx_alone(gateway, cleanup)
    nginx.wait_for(lambda: is_listening(gateway.port), "nginx listens")
    assert (gateway.get("/shop").status, gateway.get("/open").status) == (401, 200)
    assert f"upstream config stays: {file}" in nginx.output() and cause in nginx.output()
    nginx.stop()

    copy.write_text("")
    nginx = start_nginx_alone(gateway, cleanup)
    assert nginx.popen.wait(20) == 1 and "has no good copy of it" in nginx.output()


def test_a_new_worker_that_finds_a_file_damaged_takes_its_good_copy(start_gateway, service):
    gateway = start_gateway(nginx={"workers": 1})
    gateway.register("shop", service.uri, "/shop")
    gateway.reload_nginx()  # so that the master has the open route
    gateway.register("shop", service.uri, {"path": "/shop", "auth": "required"})
    file = file_with(gateway, "service shop")
    wait_for_good_copy(gateway, file)
    [worker] = wait_until(lambda: len(workers := gateway.workers()) == 1 and workers)
    gateway.expected_alerts.append("exited on signal 9")
    gateway.process.signal(signal.SIGSTOP)
    file.write_text("")
    os.kill(worker, signal.SIGKILL)
    wait_until(lambda: not is_alive(worker))
    assert gateway.get("/shop").status == 401


def test_a_waiting_request_outlasts_its_plan_and_its_route(start_gateway, service, redis_server):
    plan = "a-plan-with-a-name-too-long-to-lie-inside-a-string"
    plans = {"free": {"rate": "9/s"}, plan: {"quota": 50, "window": "1h"}}
    shop = {"name": "shop", "uri": service.uri}
    gateway = start_gateway(
        plans=plans, redis={"url": redis_server.url, "timeout": "10s"}, nginx={"workers": 1},
        services=[{**shop, "routes": [{"path": "/free", "exempt": True},
                                      {"path": "/shop", "limit": {"concurrency": 5}}]}])
    key = {"X-API-Key": gateway.issue_key("acme", plan)["key"]}
    assert gateway.get("/free", key).status == 200
    redis_server.freeze()
    with gateway.connect() as client:
        client.http.request("GET", "/shop", headers=key)
        assert gateway.get("/nowhere").status == 404  # so the worker has taken that one
        assert gateway.reload_settings(plans={**plans, plan: {"quota": 60, "window": "1h"}},
                                       services=[{**shop, "routes": "/other"}])
        redis_server.thaw()
        assert json.load(client.http.getresponse())["headers"]["x-user-plan"] == plan


@pytest.mark.skipif(bool(PRELOAD), reason="the sanitizer holds freed memory back")
def test_memory_stays_flat_while_routes_with_limits_change(start_gateway, service):
    gateway = start_gateway(nginx={"workers": 1})
    [worker] = gateway.workers()

    def memory_after(versions):
        for version in versions:
            gateway.register("shop", service.uri, [
                {"path": f"/{version}/{i}", "limit": {"rate": "9/s"}} for i in range(200)])
            assert gateway.get(f"/{version}/0").status == 200
        return int(status_of(worker, "RssAnon")) << 10  # without the zone, which is shared

    settled = memory_after(range(10))
    assert memory_after(range(10, 50)) - settled < 1 << 20


def test_a_file_that_cannot_be_written_leaves_the_last_good_one(gateway, service):
    gateway.register("shop", service.uri, "/shop")

    # As on a full disk, the daemon's writes now fail part of the way through.
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (20_000, -1))
    assert gateway.post("shop", service.uri, [f"/{i:040}" for i in range(999)]).status == 200
    reply = gateway.admin("GET", "/readyz")
    assert reply.status == 503 and "cannot write" in reply.json()["detail"]
    assert "cannot write" in gateway.services()["shop"]["problem"]
    metrics = gateway.metrics()
    assert metrics["gateway_config_current"] == 0 and metrics["gateway_reload_failures_total"] >= 1
    assert gateway.get("/shop").status == 200

    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    gateway.settle()
    assert gateway.get(f"/{5:040}").status == 200


def test_the_access_log_is_rotated_without_a_reload_or_a_lost_line(gateway, service):
    gateway.register("shop", service.uri, "/**")
    workers, log, sent = gateway.workers(), gateway.state / "access.log", []
    older = log.with_suffix(".log.1")

    def paths_in(file, start=0):
        with file.open("rb") as lines:
            lines.seek(start)
            return [json.loads(line)["path"] for line in lines if line.endswith(b"\n")]

    def send_one():
        sent.append(f"/{len(sent)}")
        assert gateway.get(sent[-1]).status == 200
        return older.exists() and log.exists() and log.stat().st_size > 0

    os.truncate(log, hole := 101 << 20)
    wait_until(send_one, "lines reach the new file")
    wait_until(lambda: sorted(paths_in(older, hole) + paths_in(log)) == sorted(sent), "every line")
    assert gateway.workers() == workers
