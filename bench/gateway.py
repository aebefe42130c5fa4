"""The whole gateway beside a bare nginx proxy, with a million keys stored.

Each has one worker and the same upstream, and they take turns. The gateway routes, looks up issued
keys, charges their plan, and meters.
"""

import contextlib
import os
import statistics
import subprocess
import time
from pathlib import Path

from bench.contenders import BARE, LUA, NEVER_REACHED, Arena, arena
from bench.speed import ROUNDS, SECONDS
from bench.table import heading, row
from bench.wrk import wrk
from harness.gateway import HEADGATE, Gateway

STORED_KEYS = int(os.environ.get("BENCH_KEYS", 1_000_000))
BUFFERED_LOG = "access.log combined buffer=64k flush=1s"
RATE = {"rate": f"{NEVER_REACHED}/s"}
PLANS = {"rate": RATE, "both": [RATE, {"quota": 10 ** 12, "window": "month"}]}
ON_A_RATE, ON_BOTH = range(1000), range(1000, 2000)  # the numbers of consumers


def import_keys(gateway: Gateway, file: Path) -> float:
    """Returns the seconds that it took."""
    file.write_text("consumer,plan,key\n" + "".join(
        f"consumer-{i},{'both' if i in ON_BOTH else 'rate'},pro_{i:038}\n"
        for i in range(STORED_KEYS)))
    began = time.monotonic()
    subprocess.run([HEADGATE, "keys", "import", file, "--state-dir", gateway.state], check=True,
                   capture_output=True)
    return time.monotonic() - began


def start_gateway(ground: Arena, stack: contextlib.ExitStack, access_log: str | None) -> Gateway:
    gateway = Gateway(
        ground.folder(), redis={"url": ground.redis.url, "timeout": None}, plans=PLANS,
        nginx={"workers": 1}, accessLog=access_log,
        services=[{"name": "shop", "uri": f"http://127.0.0.1:{ground.upstream.port}",
                   "routes": [{"path": "/proxied/**", "auth": "required"}]}])
    stack.callback(gateway.close)
    return gateway.start()


def requests_per_second(port: int, consumers: range) -> float:
    load = wrk(port, "/proxied", SECONDS, LUA / "issued_keys.lua",
               (consumers.start, len(consumers)))
    if load.failed:
        raise RuntimeError(f"some requests failed: {load}")
    return load.per_second


def main() -> None:
    with arena() as ground, contextlib.ExitStack() as stack:
        quiet, logging = (start_gateway(ground, stack, log) for log in ("off", None))
        seconds = import_keys(quiet, ground.folder() / "keys.csv")
        heading("Keys stored", "Imported in", "Bytes of Redis for each, with its consumer")
        row(f"{STORED_KEYS:,}", f"{seconds:.0f} s",
            ground.redis.client.info("memory")["used_memory"] // STORED_KEYS)

        heading("Requests a second", "nginx", "Headgate", "Ratio")
        for title, consumers, logs in (("One busy consumer", ON_A_RATE[:1], False),
                                       ("1,000 busy consumers", ON_A_RATE, False),
                                       ("1,000, and both write an access log", ON_A_RATE, True),
                                       ("1,000, each with a monthly quota too", ON_BOTH, False),
                                       ("1,000, with the quota and the logs", ON_BOTH, True)):
            ports = (ground.contender(BARE, access_log=BUFFERED_LOG if logs else "off").port,
                     (logging if logs else quiet).port)
            rounds = [[requests_per_second(port, consumers) for port in ports]
                      for _ in range(ROUNDS)]
            row(title, *(f"{statistics.median(speeds):,.0f}" for speeds in zip(*rounds)),
                f"{statistics.median(ours / theirs for theirs, ours in rounds):.2f}")


if __name__ == "__main__":
    main()
