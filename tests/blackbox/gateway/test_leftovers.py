"""What a start finds in its state folder: a killed daemon's servers, and files of others."""

import contextlib
import os
import signal
import socket
import subprocess

import pytest

from harness.gateway import is_alive
from harness.system import is_listening, wait_until
from harness.websocket import WebSocket, echo


def end_group(pid):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


def kill_daemon(gateway, cleanup):
    """Returns the pids of its servers, which the test's end takes care of."""
    servers = {name: pid for name in ("nginx", "redis") if (pid := gateway.pid_of(name))}
    for pid in servers.values():
        cleanup.callback(end_group, pid)
    gateway.stop(signal.SIGKILL)
    return servers


def failed_start(gateway):
    gateway.launch()
    assert gateway.process.popen.wait(30) == 1
    return gateway.log().splitlines()[-1]


@pytest.mark.parametrize("record", ["missing", "outdated"])
def test_servers_without_a_record_are_adopted(gateway, service, cleanup, record):
    gateway.register("shop", service.uri, "/shop")
    servers = kill_daemon(gateway, cleanup)
    with subprocess.Popen(["true"]) as ended:
        pass
    for file in gateway.state.glob("run/*.process"):
        file.unlink()
        if record == "outdated":
            file.write_text(f"{ended.pid} 1 - {ended.pid}\n")

    gateway.start()
    assert gateway.pid_of("redis") == servers["redis"]
    wait_until(lambda: not is_alive(servers["nginx"]), "an nginx of unknown version is replaced")
    gateway.reload_nginx()
    assert gateway.get("/shop").status == 200
    assert gateway.stop() == 0
    assert not is_alive(servers["redis"]) and not is_listening(gateway.port)


def test_no_redis_starts_beside_an_unknown_one(new_gateway):
    gateway = new_gateway()
    (run := gateway.state / "spool/run").mkdir(parents=True)
    with socket.create_server(str(run / "redis.sock"), family=socket.AF_UNIX):
        assert f"an unknown redis-server still serves on {run}/redis.sock" in failed_start(gateway)
    assert not (gateway.state / "redis/appendonlydir").exists()


@pytest.mark.parametrize("has_private_redis", [True, False])
def test_an_nginx_that_was_left_draining_is_ended(start_gateway, start_service, redis_server,
                                                  cleanup, has_private_redis):
    gateway = start_gateway(drainTimeout="1h",
                            **{} if has_private_redis else {"redis": redis_server.url})
    gateway.register("live", start_service(handlers={"/ws": echo}).uri, "/ws")
    with WebSocket(gateway.port, "/ws"):
        gateway.process.signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(gateway.port), "the listener closes")
        old_master = kill_daemon(gateway, cleanup)["nginx"]
        gateway.start()
    wait_until(lambda: not is_alive(old_master), "the old master is gone")
    gateway.reload_nginx()


def test_a_copy_of_a_state_folder_leaves_the_originals_servers_alone(gateway, start_gateway,
                                                                     new_folder):
    servers = [gateway.pid_of("nginx"), gateway.pid_of("redis")]
    (run := new_folder() / "spool/run").mkdir(parents=True)
    for record in gateway.state.glob("run/*.process"):
        (run / record.name).write_bytes(record.read_bytes())
    assert start_gateway(state=run.parent.parent).stop() == 0
    assert all(map(is_alive, servers))


@pytest.mark.parametrize("kind", ["folder", "file", "link"])
def test_a_users_own_run_entry_stops_the_start(new_gateway, new_folder, kind):
    gateway = new_gateway(state=new_folder())
    run = gateway.state / "run"
    if kind == "folder":
        run.mkdir()
    elif kind == "link":
        run.symlink_to(new_folder())
    precious = run if kind == "file" else run / "results"
    precious.write_text("mine")
    assert f"{run} is not the link that headgate keeps there" in failed_start(gateway)
    gateway.process = None  # it has no servers to look for
    assert precious.read_text() == "mine" and list(gateway.state.iterdir()) == [run]


@pytest.mark.parametrize("target", ["spool/run", "/tmp/headgate-0Gone0"])
def test_the_link_of_an_earlier_run_is_replaced(start_gateway, new_folder, target):
    (run := new_folder() / "run").symlink_to(target)
    start_gateway(state=run.parent)
    assert (run / "admin.json").exists()
