"""What the gateway meets on a real machine: cleaners, changed listeners and slow log readers."""

import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.gateway import HEADGATE
from harness.system import free_port, is_listening, wait_until


def reload(gateway, **changes):
    gateway.write_settings(**changes)
    return subprocess.run([HEADGATE, "reload", "--state-dir", gateway.state], capture_output=True,
                          text=True)


def accepts(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def test_nothing_lies_outside_the_state_folder(gateway):
    assert (gateway.state / "run").resolve().is_relative_to(gateway.state)
    config = (gateway.state / "nginx.conf").read_text()
    for known in (gateway.state, HEADGATE.parent):
        config = config.replace(str(known), "")
    assert "/tmp" not in config


def test_what_a_crash_of_the_machine_left_is_cleared(gateway, service):
    gateway.register("shop", service.uri, "/shop")
    servers = [gateway.pid_of("nginx"), gateway.pid_of("redis")]
    gateway.stop(signal.SIGKILL)
    for pid in servers:
        os.killpg(pid, signal.SIGKILL)
    wait_until(lambda: not is_listening(gateway.port) and not gateway.pid_of("redis"))
    (gateway.state / "run/stale").touch()
    assert gateway.start().get("/shop").status == 200
    assert not (gateway.state / "run/stale").exists()


def test_a_listener_moves_between_one_address_and_all(gateway):
    for host, is_open in [("", True), ("127.0.0.1", False), ("", True), ("127.0.0.1", False)]:
        done = reload(gateway, listen=f"{host}:{gateway.port}",
                      admin={"listen": f"{host}:{gateway.admin_port}",
                             "registrationNetworks": "127.0.0.1"})
        assert done.returncode == 0, done.stderr
        for port in (gateway.port, gateway.admin_port):
            assert accepts("127.0.0.2", port) == is_open
        wait_until(lambda: len(gateway.workers()) == 2, "the old workers exit")
        assert [gateway.get("/").status for _ in gateway.each_worker_alone()] == [404, 404]


def test_a_reload_that_changes_nothing_fails_with_the_cause(gateway):
    gateway.expected_alerts.append(r"bind\(\)")
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        done = reload(gateway, listen=taken.getsockname()[1])
    assert done.returncode == 1 and "Address already in use" in done.stderr
    assert "the settings listen and admin.listen" in done.stderr
    done = reload(gateway, listen=gateway.port, redis="redis://127.0.0.1:1")
    assert done.returncode == 1 and "needs a restart" in done.stderr
    assert gateway.get("/").status == 404


def a_socket():
    """As systemd's journal gives one."""
    return [end.detach() for end in socket.socketpair()]


@pytest.mark.parametrize("channel", [os.pipe, a_socket])
def test_lines_on_stdout_stay_whole_and_hold_up_no_request(new_gateway, channel):
    gateway = new_gateway(accessLog="stdout")
    reading, writing = channel()
    with open(reading, "rb", buffering=0) as reader, ThreadPoolExecutor() as pool:
        gateway.start(stdout=writing)
        os.close(writing)

        def send(paths):
            with gateway.connect() as connection:
                assert all(connection.get(path).status == 404 for path in paths)

        # Nobody reads meanwhile.
        paths = [f"/{number}/" + "x" * (number * 997 % 9000) for number in range(600)]
        for half, _ in enumerate(gateway.each_worker_alone()):
            send(paths[half::2])
        output = pool.submit(lambda: b"".join(iter(lambda: reader.read(700), b"")))
        assert gateway.stop() == 0
        assert sorted(json.loads(line)["path"] for line in output.result().splitlines()) == sorted(
            paths)
