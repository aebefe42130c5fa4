"""Where the built programs are, free ports, waiting, and child processes."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEADGATE_BUILD", ROOT / "build"))
MODULE = Path(os.environ.get("HEADGATE_MODULE", BUILD / "ngx_http_headgate_module.so"))
NGINX = os.environ.get("HEADGATE_NGINX") or shutil.which("nginx") or "/usr/sbin/nginx"

# The sanitizer's runtime, for a module that was built with it. Only nginx loads it.
if PRELOAD := os.environ.get("HEADGATE_PRELOAD"):
    os.environ["HEADGATE_NGINX"] = NGINX
    NGINX = str(Path(__file__).with_name("sanitized-nginx"))

_reservations = []

# A shell starts background jobs with these ignored, and the servers would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)


def free_port():
    """A port that nothing else will be given while this process lives.

    The socket stays bound and never listens. A server that sets SO_REUSEADDR can bind the port,
    and the kernel hands it to no other test and to no outgoing connection.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("", 0))  # some tests use 127.0.0.2 too
    _reservations.append(reservation)
    if len(_reservations) > 200:
        _reservations.pop(0).close()
    return reservation.getsockname()[1]


def wait_until(condition, what="a condition", timeout=20):
    """Returns the condition's first true value. A connection error counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        with contextlib.suppress(ConnectionError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def status_of(pid, field):
    """The first word of a line in /proc/PID/status."""
    return Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0]


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Process:
    """A child in a process group of its own, so that stopping it leaves nothing behind."""

    def __init__(self, command, log, env=None, stdout=None):
        self.log = Path(log)
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.DEVNULL, stdout=stdout or output,
                stderr=output, env={**os.environ, **(env or {})},
                start_new_session=True)
        self.pid = self.popen.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def running(self):
        return self.popen.poll() is None

    def wait_for(self, condition, what):
        def holds():
            assert self.running(), f"exited before {what}:\n{self.output()}"
            return condition()

        return wait_until(holds, what)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit code."""
        self.signal(signal.SIGCONT)
        self.signal(number)
        try:
            return self.popen.wait(timeout=30)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    def signal(self, number):
        self.popen.send_signal(number)
