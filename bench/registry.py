"""How the registry and the router scale, and what changes do to traffic.

Every service has five routes. "Live" runs from sending a registration to the first 200 on its
route, on the node that took it and on another. "Last route" compares requests a second, in
alternating runs, with a one-service gateway.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.contenders import Arena, arena
from bench.open_streams import OpenStreams
from bench.table import heading, row
from bench.wrk import wrk
from harness.client import Connection
from harness.gateway import Gateway

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
STREAMS = CHANGES = 1000
CHANGES_A_SECOND = 50
CLIENTS = 8


def registration(number: int, uri: str) -> dict[str, Any]:
    routes = [f"/s{number}{rest}" for rest in ("", "/:id", "/:id/parts", "/search", "/files/**")]
    return {"name": f"service-{number}", "uri": uri, "routes": routes, "ttlSeconds": 3600}


def post_script(folder: Path, bodies: list[str]) -> Path:
    """Has wrk POST these in turn."""
    (folder / "bodies").write_text("\n".join(bodies))
    script = folder / "post.lua"
    script.write_text(f"""
        local requests, sent = {{}}, 0
        function init()
            for body in io.lines("{folder}/bodies") do
                requests[#requests + 1] = wrk.format("POST", nil, nil, body)
            end
        end
        function request()
            sent = sent + 1
            return requests[sent % #requests + 1]
        end""")
    return script


def start_node(ground: Arena, stack: contextlib.ExitStack, fleet: str) -> Gateway:
    gateway = Gateway(ground.folder(), accessLog="off", nginx={"workers": 1},
                      redis={"url": ground.redis.url, "prefix": fleet},
                      plans={"free": {"rate": "100000000/s"}})
    stack.callback(gateway.close)
    return gateway.start()


def register_services(gateway: Gateway, services: int, uri: str) -> None:
    def register(first: int) -> None:
        with contextlib.closing(Connection(gateway.admin_port)) as admin:
            for number in range(first, services, CLIENTS):
                reply = admin.request("POST", "/internal/service", body=registration(number, uri))
                assert reply.status == 201, reply.text

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(register, range(CLIENTS)))
    gateway.settle()


def milliseconds_until_live(taker: Gateway, server: Gateway, number: int, uri: str) -> float:
    time.sleep(0.2)
    with server.connect() as client:
        start = time.monotonic()
        taker.post(**registration(number, uri))
        while client.get(f"/s{number}").status != 200:
            assert time.monotonic() < start + 60, "the route never went live"
            time.sleep(0.0005)
        return 1000 * (time.monotonic() - start)


def megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1000


def nginx_megabytes(gateway: Gateway) -> float:
    """Of its largest process."""
    return max(megabytes(pid, "VmRSS") for pid in {gateway.pid_of("nginx"), *gateway.workers()})


def scale_row(nodes: list[Gateway], single: Gateway, services: int, uri: str, seconds: int) -> None:
    """The second node stops half way."""
    gateway, tries = nodes[0], 4 * ROUNDS
    live = [[milliseconds_until_live(gateway, server, services + index * tries + i, uri)
             for i in range(tries)] for index, server in enumerate(nodes)]
    nodes[1].stop()

    ratios = []
    for _ in range(ROUNDS):
        many = wrk(gateway.port, f"/s{services - 1}/files/a/b", seconds, patience=10)
        one = wrk(single.port, "/s0/files/a/b", seconds, patience=10)
        assert many.failed == one.failed == 0
        ratios.append(many.requests / one.requests)

    reloads = gateway.reloads()
    bodies = [json.dumps(registration(number, uri)) for number in range(services)]
    beats = wrk(gateway.admin_port, "/internal/service", seconds,
                post_script(gateway.folder, bodies), patience=10)
    assert beats.failed == 0 and gateway.reloads() == reloads
    assert len(gateway.services()) == services + 2 * tries
    row(f"{services:,}",
        *(f"{statistics.median(times):.0f} ms, {max(times):.0f} ms" for times in live),
        f"{statistics.median(ratios):.2f}", f"{beats.per_second:,.0f}",
        f"{megabytes(gateway.process.pid, 'VmHWM'):.0f} MB", f"{nginx_megabytes(gateway):.0f} MB")


def churn_row(gateway: Gateway, uri: str, stack: contextlib.ExitStack) -> None:
    """Quiet spells and spells in which a service comes and goes take turns."""
    def change() -> None:
        began = time.monotonic()
        with contextlib.closing(Connection(gateway.admin_port)) as admin:
            for step in range(CHANGES // spells):
                time.sleep(max(began + step / CHANGES_A_SECOND - time.monotonic(), 0))
                reply = (admin.request("POST", "/internal/service", body=registration(0, uri))
                         if step % 2 else admin.request("DELETE", "/internal/service/service-0"))
                assert reply.status < 300, reply.text
                assert admin.get("/readyz").status == 200  # it answers once the change is live

    spells = 5
    seconds = CHANGES // spells // CHANGES_A_SECOND
    streams, script = OpenStreams(stack), post_script(gateway.folder, ["order"])
    gateway.register("streams", streams.uri, "/events", timeoutSeconds=3600)
    gateway.register("orders", uri, "/orders")
    streams.open(gateway.port, "/events", STREAMS)
    workers, reloads = gateway.workers(), gateway.reloads()
    wrk(gateway.port, "/orders", 1, script)
    memory, quiet, busy = nginx_megabytes(gateway), [], []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(spells):
            quiet.append(wrk(gateway.port, "/orders", seconds, script))
            changes = pool.submit(change)
            busy.append(wrk(gateway.port, "/orders", seconds, script))
            changes.result()
    calm, changing = (statistics.median(run.p99_ms for run in runs) for runs in (quiet, busy))
    heading("Changes", "POSTs meanwhile", "Errors", "New workers", f"Of {STREAMS:,} streams, cut",
            "nginx, before and after", "p99, quiet", "p99, changing")
    row(f"{gateway.reloads() - reloads:,.0f}", f"{sum(run.requests for run in busy):,}",
        sum(run.failed for run in busy), len(gateway.workers() - workers), streams.count_cut(),
        f"{memory:.1f} MB, {nginx_megabytes(gateway):.1f} MB", f"{calm:.1f} ms",
        f"{changing:.1f} ms ({changing / calm:.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, nargs="+", default=[1000, 10000])
    parser.add_argument("--seconds", type=int, default=2, help="of each run of wrk")
    options = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with arena() as ground, contextlib.ExitStack() as stack:
        uri = f"http://127.0.0.1:{ground.node('', 'location / { return 200 ok; }').port}"
        single = start_node(ground, stack, "single")
        register_services(single, 1, uri)

        heading("Services", "Live: median, worst", "On another node", "Last route",
                "Heartbeats a second", "Daemon, peak", "nginx, largest process")
        for services in options.services:
            nodes = [start_node(ground, stack, f"fleet{services}") for _ in range(2)]
            register_services(nodes[0], services, uri)
            scale_row(nodes, single, services, uri, options.seconds)
            if services == options.services[-1]:
                churn_row(nodes[0], uri, stack)
            nodes[0].stop()


if __name__ == "__main__":
    main()
