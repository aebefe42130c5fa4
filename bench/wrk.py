"""One run of wrk."""

import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.contenders import LUA

CONNECTIONS = 64


@dataclass(frozen=True)
class Load:
    requests: int
    per_second: float
    refused: int  # answered with a status of 400 or more
    broken: int  # not answered
    p99_ms: float

    @property
    def failed(self) -> int:
        return self.refused + self.broken


def wrk(port: int, path: str, seconds: int, script: Path | None = None,
        arguments: Sequence[object] = (), patience: int = 2) -> Load:
    """`arguments` are for the script. A request is broken after `patience` seconds."""
    output = subprocess.run(
        ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout", f"{patience}s",
         "--latency", *(["-s", str(script)] if script else []), f"http://127.0.0.1:{port}{path}",
         "--", *map(str, arguments)],
        check=True, capture_output=True, text=True).stdout

    def total_after(label: str) -> int:
        return sum(map(int, re.findall(r"\d+", "".join(re.findall(f"{label}:(.*)", output)))))

    [(p99, unit)] = re.findall(r"99%\s+([\d.]+)(\w+)", output)
    return Load(requests=int(re.findall(r"(\d+) requests in", output)[0]),
                per_second=float(re.findall(r"Requests/sec:\s*([\d.]+)", output)[0]),
                refused=total_after("responses"), broken=total_after("Socket errors"),
                p99_ms=float(p99) * {"us": 0.001, "ms": 1, "s": 1000}[unit])


def wrk_as(callers: Iterable[str], port: int, path: str, seconds: int) -> Load:
    """The requests go round the callers. Each is its header lines, with tabs between them."""
    with tempfile.NamedTemporaryFile("w", prefix="hg-") as file:
        file.writelines(line + "\n" for line in callers)
        file.flush()
        return wrk(port, path, seconds, LUA / "credentials.lua", [file.name])
