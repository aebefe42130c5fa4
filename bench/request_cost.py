"""Instructions and system calls for a proxied request: the whole gateway, and a bare proxy.

Both are set up as in the benchmark "gateway". Unlike times, these counts do not depend on the
machine's load. They leave out the kernel's work, which is most of a request's time.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from bench.contenders import BARE, HEADGATE, arena
from bench.gateway import Contest
from bench.table import heading, row
from harness.client import Connection
from harness.gateway import is_alive
from harness.system import NGINX, Process, is_listening, wait_until

MEASURED = 2000


def send(port: int, key: str) -> None:
    with contextlib.closing(Connection(port)) as client:
        for _ in range(MEASURED):
            if (reply := client.request("GET", "/", {"X-API-Key": key})).status != 200:
                raise RuntimeError(reply.text)


class Proxy:
    """nginx in one process, on the config of one that has been stopped."""

    def __init__(self, config: Path, folder: Path, port: int, key: str) -> None:
        self.folder, self.port, self.key = folder, port, key
        self.command = [NGINX, "-e", "stderr", "-p", config.parent, "-c", config,
                        "-g", "master_process off;"]

    def run(self, tool: list[str], measure: Callable[[int], None]) -> None:
        nginx = Process(["env", "-C", self.folder, *tool, *self.command], self.folder / "tool.log")
        try:
            nginx.wait_for(lambda: is_listening(self.port), "nginx listens")
            send(self.port, self.key)
            measure(nginx.pid)
        finally:
            nginx.stop()

    def instructions(self, counts: Path) -> float:
        def measure(pid: int) -> None:
            control = ["callgrind_control", "--instr=on", str(pid)]
            subprocess.run(control, check=True, capture_output=True)
            send(self.port, self.key)
            control[1] = "--instr=off"
            subprocess.run(control, check=True, capture_output=True)

        # Timers are left out: they run by the clock, and callgrind takes 50 times as long.
        self.run(["valgrind", "--tool=callgrind", "--instr-atstart=no",
                  "--toggle-collect=ngx_event_expire_timers", "--collect-atstart=yes",
                  f"--callgrind-out-file={counts}"], measure)
        return int(re.findall(r"totals: (\d+)", counts.read_text())[0]) / MEASURED

    def system_calls(self, counts: Path) -> float:
        def measure(pid: int) -> None:
            strace = Process(["strace", "-c", "-U", "calls", "-o", counts, "-p", pid],
                             counts.with_suffix(".log"))
            strace.wait_for(lambda: "attached" in strace.output(), "strace attaches")
            send(self.port, self.key)
            strace.stop(signal.SIGINT)

        self.run([], measure)
        return int(re.findall(r"(\d+) total", counts.read_text())[0]) / MEASURED


def main(profiles: str | None = None) -> None:
    """`profiles` is a folder in which to leave the counts, as for callgrind_annotate."""
    with arena() as ground, contextlib.ExitStack() as stack:
        contest = Contest(ground, stack)
        gateway = contest.start_gateway(None, redis_timeout="10s")
        key = gateway.issue_key("acme", "paid")["key"]
        master = gateway.pid_of("nginx")
        gateway.stop(signal.SIGKILL)
        os.kill(master, signal.SIGTERM)
        wait_until(lambda: not is_alive(master))
        bare = contest.start_nginx(BARE, None)
        bare.stop()

        heading("For each request", "Instructions", "System calls")
        kept = Path(profiles) if profiles else ground.folder()
        for name, proxy in (
                (BARE, Proxy(bare.folder / "nginx.conf", bare.folder, bare.port, key)),
                (HEADGATE, Proxy(gateway.state / "nginx.conf", gateway.state / "spool",
                                 gateway.port, key))):
            row(name, f"{proxy.instructions(kept / f'{name}.callgrind'):,.0f}",
                f"{proxy.system_calls(kept / f'{name}.strace'):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
