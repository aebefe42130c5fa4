"""A backup of a large fleet, and its restore into an empty one, each beside 500 requests a second.

A million consumers with a key each, of whom 50,000 have a row of usage for every day of a year.
Redis has the default time-out. BENCH_BACKUP_KEYS and BENCH_BACKUP_MONTHS make it smaller.
"""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from bench.command_run import run_command
from bench.contenders import Arena, arena
from bench.stored_fleet import PLANS, store_consumers, store_usage
from bench.table import heading, row
from bench.usage import peak_megabytes, reset_peak
from harness.gateway import Gateway
from harness.steady_load import BackgroundLoop, SteadyLoad

KEYS = int(os.environ.get("BENCH_BACKUP_KEYS", 1_000_000))
MONTHS = int(os.environ.get("BENCH_BACKUP_MONTHS", 12))
CALLERS, OFFERED = 200, 500


def start_gateway(ring: Arena, stack: contextlib.ExitStack) -> Any:
    service = {"name": "shop", "uri": f"http://127.0.0.1:{ring.upstream.port}", "routes": "/**"}
    return stack.enter_context(contextlib.closing(Gateway(
        ring.folder(), redis={"url": ring.redis.url, "timeout": None}, plans=PLANS,
        services=[service]))).start()


def measure(title: str, ring: Arena, gateway: Any, *words: str | Path) -> None:
    keys = [gateway.issue_key(f"caller-{number}", "pro")["key"] for number in range(CALLERS)]
    client = ring.redis.client
    client.config_set("slowlog-log-slower-than", 1000)
    client.config_set("slowlog-max-len", 10_000)
    client.slowlog_reset()
    reset_peak(gateway.process.pid)
    with contextlib.closing(BackgroundLoop()) as background:
        load = SteadyLoad(background, [gateway.port], OFFERED, 3600, keys=keys)
        start = time.monotonic()
        command_peak = run_command(gateway, *words)
        seconds = time.monotonic() - start
        exchanges = load.stop()
    longest = max([1000, *(entry["duration"] for entry in client.slowlog_get(10_000))]) / 1000
    row(title, f"{seconds:.1f} s", f"{command_peak:.0f} MB",
        f"{peak_megabytes(gateway.process.pid):.0f} MB", f"{longest:.0f} ms",
        f"{sum(each.status != 200 for each in exchanges)} of {len(exchanges):,}")


def main() -> None:
    with arena() as source, arena() as target, contextlib.ExitStack() as stack:
        client, file = source.redis.client, source.folder() / "fleet.backup"
        store_consumers(client, KEYS)
        gateway = start_gateway(source, stack)
        store_usage(client, KEYS // 20, MONTHS)

        heading("Work", "Takes", "Command's peak memory", "Control plane's",
                "Longest command in Redis", "Requests that failed")
        measure("Backup", source, gateway, "backup", file)
        gateway.stop()
        measure("Restore", target, start_gateway(target, stack), "restore", file, "--force")
        assert target.redis.client.zcard("hg:keys1") == client.zcard("hg:keys1") + CALLERS
        heading("In Redis", "The file")
        row(f"{client.info('memory')['used_memory'] / 1e6:,.0f} MB",
            f"{file.stat().st_size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
