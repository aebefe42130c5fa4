"""nginx's own reloads, for listeners, TLS and the like, and those of the settings."""

import os
import resource
import signal
import socket
import subprocess

from harness.gateway import command_of_a_plain_user
from harness.service import make_certificate
from harness.streams import keep_posting
from harness.system import free_port, wait_until
from harness.websocket import WebSocket, echo


def test_keep_alive_posts_see_no_error_while_nginx_reloads(gateway, service):
    gateway.register("steady", service.uri, "/steady")
    with keep_posting(gateway, "/steady") as sent:
        for _ in range(8):
            gateway.reload_nginx()
    assert sum(sent) == len(service.requests)
    assert gateway.metrics()["gateway_reloads_total"] == 8
    wait_until(lambda: len(gateway.workers()) == 2, "the old workers leave")


def test_a_websocket_outlives_a_reload_for_the_grace(gateway, start_service):
    gateway.register("live", start_service(handlers={"/ws": echo}).uri, "/ws")
    with WebSocket(gateway.port, "/ws") as patient:
        assert gateway.reload_settings(reload={"grace": "1s"})
        with WebSocket(gateway.port, "/ws") as hurried:
            gateway.reload_nginx()
            wait_until(lambda: not hurried.echoes(), "the short grace ends")
        assert patient.echoes()


def test_old_workers_do_not_pile_up(start_gateway, start_service, cleanup):
    gateway = start_gateway(reload={"generations": 2}, nginx={"workers": 1})
    gateway.register("live", start_service(handlers={"/ws": echo}).uri, "/ws")
    websockets = []
    for _ in range(4):
        websockets.append(cleanup.enter_context(WebSocket(gateway.port, "/ws")))
        gateway.reload_nginx()
    wait_until(lambda: len(gateway.workers()) == 3, "the oldest workers leave")
    assert [websocket.echoes() for websocket in websockets] == [False, False, True, True]


def test_32_workers_with_a_websocket_each_serve_on_through_32_changes(start_gateway, start_service,
                                                                      cleanup):
    gateway = start_gateway(nginx={"workers": 32})
    service = start_service(handlers={"/ws": echo})
    gateway.register("live", service.uri, "/ws")
    workers = gateway.workers()
    websockets = [cleanup.enter_context(WebSocket(gateway.port, "/ws"))
                  for _ in gateway.each_worker_alone()]
    for i in range(32):
        gateway.register(f"s{i}", service.uri, f"/s{i}")
    assert gateway.get("/s31").status == 200 and gateway.workers() == workers
    assert len(websockets) == 32 and all(websocket.echoes() for websocket in websockets)


def test_a_master_whose_forks_failed_in_a_reload_is_healed(start_gateway, new_folder, service):
    home = new_folder()
    gateway = start_gateway(state=home / "state", command=command_of_a_plain_user(home))
    gateway.register("shop", service.uri, "/shop")
    master, workers = gateway.pid_of("nginx"), gateway.workers()
    gateway.expected_alerts += [r"fork\(\) failed", r"sendmsg\(\) failed"]
    gateway.process.signal(signal.SIGSTOP)
    limit_processes = [*gateway.command[:-1], "prlimit", f"--pid={master}"]
    subprocess.run([*limit_processes, "--nproc=0:"], check=True)
    os.kill(master, signal.SIGHUP)
    wait_until(lambda: not gateway.workers(), "the workers leave")
    most = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    subprocess.run([*limit_processes, f"--nproc={most}:"], check=True)
    gateway.process.signal(signal.SIGCONT)
    assert gateway.get("/shop").status == 200
    assert gateway.pid_of("nginx") == master and not gateway.workers() & workers
    assert "nginx has no workers" in gateway.log()


def test_sighup_reloads_nginx_only_for_files_that_it_must_open_again(start_gateway, new_folder):
    folder = new_folder()
    folder.chmod(0o700)
    certificate, key = make_certificate(folder, "localhost")
    log = folder / "own.log"
    gateway = start_gateway(tls={"certificate": certificate, "key": key}, accessLog=log)
    for change, reloads in [(lambda: None, 0), (lambda: make_certificate(folder, "localhost"), 1),
                            (lambda: log.rename(folder / "older.log"), 2), (lambda: None, 2)]:
        change()
        assert gateway.reload_settings()
        assert gateway.metrics()["gateway_reloads_total"] == reloads
    assert log.exists()


def test_sighup_takes_good_settings_and_refuses_bad_ones(gateway, service, new_folder):
    gateway.register("shop", service.uri, "/shop")
    assert gateway.reload_settings(plans={"free": {"quota": 77, "window": "day"}},
                                   publicMetrics=True)
    assert "gateway_services 1" in gateway.get("/metrics").text
    good = gateway.settings

    junk = new_folder() / "junk.pem"
    junk.write_text("not a certificate")
    gateway.expected_alerts.append(r"bind\(\)")
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        for change, cause in [
            ({"plans": {"free": {"rat": "1/s"}}}, 'nearest known is "rate"'),
            ({"redis": {"prefix": "other"}}, "needs a restart"),
            ({"tls": {"certificate": junk, "key": junk}}, "tls.key: cannot use"),
            ({"listen": taken.getsockname()[1]}, "Address already in use"),
        ]:
            gateway.settings = good
            assert not gateway.reload_settings(**change)
            assert cause in gateway.log()
            assert gateway.get("/shop").headers["X-RateLimit-Limit"] == "77"
        gateway.register("later", service.uri, "/later")
    assert gateway.get("/later").status == 200
    assert gateway.metrics()["gateway_settings_current"] == 0
