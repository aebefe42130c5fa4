"""Instructions for a local decision, and shared memory for a key."""

import re
import subprocess
from collections.abc import Iterable

from bench.contenders import BARE, HEADGATE, LIMIT_REQ, NEVER_REACHED, Arena, arena
from bench.pipeline import send_all
from bench.table import heading, row
from harness.nginx import write_config
from harness.system import Process, free_port, is_listening

MEASURED = 20_000
BUSY_KEYS = 20
CONNECTIONS = 64

# The keys that fill the table are under limits so slow that neither limiter lets go of them.
FILLERS = {
    BARE: ("", ""),
    LIMIT_REQ: ("", "limit_req zone=z;"),
    HEADGATE: ("headgate_zone 256m; headgate_plan slow rate=9r/h;",
               "headgate_limit slow key=$arg_k;"),
}


def send(port: int, paths: Iterable[str], connections: int = CONNECTIONS) -> None:
    send_all(port, ((path, "") for path in paths), connections)


def instructions(ground: Arena, name: str, keys: int) -> float:
    """For one request in nginx's preaccess phase, where both limiters run."""
    folder, port = ground.folder(), free_port()
    _, http, limit = ground.directives(name, NEVER_REACHED)
    more_http, filler = FILLERS[name]
    # Under callgrind, a turn of nginx's loop can take longer than the default time-out.
    http = http.replace(f"{ground.redis.url};", f"{ground.redis.url} timeout=10s;")
    command = write_config(
        folder, port, http + more_http, main="master_process off;", access_log="off",
        server=f"location / {{ {limit} empty_gif; }} location /fill {{ {filler} empty_gif; }}")
    nginx = Process(["valgrind", "--tool=callgrind", "--instr-atstart=no",
                     "--toggle-collect=ngx_http_core_generic_phase",
                     f"--callgrind-out-file={folder}/counts", *command], folder / "log")
    try:
        nginx.wait_for(lambda: is_listening(port), "nginx listens")
        send(port, (f"/fill?k=key-{i:012}" for i in range(keys - BUSY_KEYS)))
        busy = [f"/?k=key-{i % BUSY_KEYS * keys // BUSY_KEYS:011}x" for i in range(MEASURED)]
        send(port, busy)
        subprocess.run(["callgrind_control", "--instr=on", str(nginx.pid)], check=True,
                       capture_output=True)
        send(port, busy, connections=1)
    finally:
        nginx.stop()
    return int(re.findall(r"totals: (\d+)", (folder / "counts").read_text())[0]) / MEASURED


def bytes_per_key(ground: Arena) -> float:
    """The zone's size over the keys that it takes before it has to forget one."""
    size, step, keys = 8 << 20, 500, 0
    node = ground.node(f"headgate_zone {size}; headgate_plan p quota=5 window=1h;",
                       "location / { headgate_limit p key=$arg_k; empty_gif; }")
    while node.metrics()["gateway_zone_forgotten_total"] == 0:
        send(node.port, (f"/?k={i}" for i in range(keys, keys + step)), connections=1)
        keys += step
    return size / (keys - step)


def main() -> None:
    with arena() as ground:
        heading("Instructions for a local decision", LIMIT_REQ, HEADGATE)
        without_limiter = instructions(ground, BARE, 1000)
        for keys in (1000, 1_000_000):
            row(f"{keys:,} keys", *(f"{instructions(ground, name, keys) - without_limiter:.0f}"
                                    for name in (LIMIT_REQ, HEADGATE)))
        heading("Shared memory", "Bytes")
        row("For each live key", f"{bytes_per_key(ground):.0f}")


if __name__ == "__main__":
    main()
