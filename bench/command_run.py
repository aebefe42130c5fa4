"""Runs a command of `headgate`, and watches its memory."""

import contextlib
import select
import subprocess
from pathlib import Path
from typing import Any

from bench.usage import peak_megabytes
from harness.gateway import HEADGATE


def run_command(gateway: Any, *words: str | Path) -> float:
    """Returns its peak memory in MB, or 0 if it ended within 50 ms."""
    peak, errors = 0.0, b""
    with subprocess.Popen([HEADGATE, *words, "--state-dir", gateway.state], bufsize=0,
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as command:
        assert command.stderr
        while True:
            if not select.select([command.stderr], [], [], 0.05)[0]:
                with contextlib.suppress(IndexError):  # it has just ended
                    peak = peak_megabytes(command.pid)
            elif more := command.stderr.read(4096):
                errors += more
            else:
                break
    assert command.returncode == 0, (words, errors)
    return peak
