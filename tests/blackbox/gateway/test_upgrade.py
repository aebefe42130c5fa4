"""`headgate upgrade`: a running node takes up new programs."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.gateway import HEADGATE, is_alive
from harness.streams import Streams, keep_posting
from harness.system import MODULE, status_of, wait_until


def install(source, folder):
    """As a package manager does: a new file under the old name."""
    Path(shutil.copy(source, folder / "new")).rename(folder / source.name)


def upgrade(gateway):
    return subprocess.run([HEADGATE, "upgrade", "--state-dir", gateway.state], capture_output=True,
                          text=True, timeout=150)


def is_pending(pid, number):
    return int(status_of(pid, "ShdPnd"), 16) >> (number - 1) & 1


@pytest.fixture
def programs(new_folder):
    folder = new_folder()
    for program in (HEADGATE, MODULE):
        install(program, folder)
    return folder


@pytest.fixture
def node(start_gateway, programs, service):
    gateway = start_gateway(command=[programs / "headgate"])
    gateway.register("live", service.uri, "/**")
    return gateway


def test_no_connection_is_refused_and_no_stream_is_cut(node, programs, service):
    masters, redis = [node.pid_of("nginx")], node.pid_of("redis")
    with Streams(node.port, service) as streams:
        with keep_posting(node, "/order"), keep_posting(node, "/order", keep_alive=False):
            for _ in range(2):
                install(HEADGATE, programs)
                install(MODULE, programs)
                result = upgrade(node)
                assert result.returncode == 0, result.stderr
                masters.append(node.pid_of("nginx"))
        streams.assert_uncut()

    assert len(set(masters)) == 3 and node.pid_of("redis") == redis
    assert Path(f"/proc/{node.process.pid}/exe").samefile(programs / "headgate")
    assert f"{MODULE.name} (deleted)" not in Path(f"/proc/{masters[-1]}/maps").read_text()
    wait_until(lambda: not any(map(is_alive, masters[:-1])), "the old masters leave")
    node.register("later", service.uri, "/later")
    assert node.reload_settings(ietfHeaders=True)
    assert "RateLimit" in node.get("/later").headers
    assert node.stop() == 0 and not is_alive(masters[-1])


def test_nginx_stays_if_only_the_control_plane_is_new(node, programs):
    workers = node.workers()
    install(HEADGATE, programs)
    assert upgrade(node).returncode == 0
    assert node.workers() == workers


def test_an_upgraded_node_is_not_taken_for_dead(start_gateway, redis_server):
    """An idle one, with nothing to save first, so that its program is replaced at once."""
    node = start_gateway(redis=redis_server.url)

    def ids():
        return {each["id"] for each in node.operate("GET", "/internal/status").json()["nodes"]}

    for _ in range(3):
        before = ids()
        assert upgrade(node).returncode == 0
        after = ids()
        assert len(before) == len(after) == 1 and before != after


def test_a_stop_waits_for_the_old_nginx_too(node, programs, service):
    with Streams(node.port, service) as streams:
        install(MODULE, programs)
        assert upgrade(node).returncode == 0
        new_master = node.pid_of("nginx")
        node.process.popen.terminate()
        wait_until(lambda: not is_alive(new_master))
        streams.assert_uncut()
    assert node.process.popen.wait(30) == 0


def test_a_failed_upgrade_leaves_the_node_serving(node, programs):
    good, workers = node.settings, node.workers()
    node.write_settings(lisen=1)
    assert 'nearest known is "listen"' in upgrade(node).stderr
    node.settings = good
    node.write_settings()

    (junk := node.folder / MODULE.name).write_text("junk")
    install(junk, programs)
    result = upgrade(node)
    assert result.returncode == 1 and "dlopen" in result.stderr
    assert node.get("/").status == 200 and node.workers() == workers

    install(MODULE, programs)
    assert upgrade(node).returncode == 0
    node.settle()


def test_an_upgrade_applies_no_setting_that_needs_a_restart(node, redis_server):
    key = node.issue_key("acme", "free")
    assert not node.reload_settings(redis=redis_server.url)
    result = upgrade(node)
    assert result.returncode == 1 and "a change to redis needs a restart" in result.stderr
    assert node.operate("GET", f"/internal/key/{key['id']}").status == 200


def test_the_admin_api_answers_while_the_new_program_is_checked(node, programs):
    os.mkfifo(verdict := node.folder / "verdict")
    (slow := node.folder / HEADGATE.name).write_text(f"#!/bin/sh\ncat {verdict}\nexit 1\n")
    slow.chmod(0o755)
    install(slow, programs)
    node.process.signal(signal.SIGUSR2)
    with verdict.open("w") as pipe:
        assert "live" in node.services()
        pipe.write("it is unfit")
    wait_until(lambda: "fails its check: it is unfit" in node.log())


def test_the_admin_api_answers_while_the_new_nginx_starts(node, programs):
    install(MODULE, programs)
    os.kill(master := node.pid_of("nginx"), signal.SIGSTOP)
    try:
        node.process.signal(signal.SIGUSR2)
        wait_until(lambda: is_pending(master, signal.SIGUSR2), "the order to the old master")
        assert "live" in node.services() and "did not start" not in node.log()
    finally:
        os.kill(master, signal.SIGCONT)
    wait_until(lambda: "has taken over" in node.log())


def test_there_is_nothing_to_upgrade_without_a_gateway(node):
    node.stop()
    assert "no gateway" in upgrade(node).stderr
