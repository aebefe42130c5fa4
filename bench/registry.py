"""How the registry and the router scale, and whether reloads drop requests.

Every service has five routes. "Live" runs from sending a registration to the first 200 on its
route. "Last route" compares requests a second, in alternating runs, with a one-service gateway.
"""

import argparse
import contextlib
import itertools
import json
import re
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterator

from bench.wrk import wrk
from harness.client import Connection
from harness.gateway import Gateway
from harness.nginx import Node
from harness.system import wait_until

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


@contextlib.contextmanager
def gateway_with(services: int, uri: str) -> Iterator[Gateway]:
    def register(first: int) -> None:
        with contextlib.closing(Connection(gateway.admin_port)) as admin:
            for number in range(first, services, CLIENTS):
                reply = admin.request("POST", "/internal/service", body=registration(number, uri))
                assert reply.status == 201, reply.text

    with tempfile.TemporaryDirectory() as folder:
        gateway = Gateway(Path(folder), accessLog="off", nginx={"workers": 1},
                          plans={"free": {"rate": "100000000/s"}})
        with contextlib.closing(gateway):
            gateway.start()
            with ThreadPoolExecutor(CLIENTS) as pool:
                list(pool.map(register, range(CLIENTS)))
            gateway.settle()
            yield gateway


def seconds_until_live(gateway: Gateway, number: int, uri: str) -> float:
    time.sleep(1)
    start = time.monotonic()
    gateway.post(**registration(number, uri))
    wait_until(lambda: gateway.get(f"/s{number}").status == 200, "the route", timeout=60)
    return time.monotonic() - start


def megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1000


def scale_row(services: int, uri: str, single: Gateway, seconds: int) -> str:
    with gateway_with(services, uri) as gateway:
        live = [seconds_until_live(gateway, services + i, uri) for i in range(5)]
        gateway.settle()

        ratios = []
        wrk(gateway.port, "/s0", seconds)  # a new worker first copies the pages that it writes to
        for _ in range(5):
            many = wrk(gateway.port, f"/s{services - 1}/files/a/b", seconds, patience=10)
            one = wrk(single.port, "/s0/files/a/b", seconds, patience=10)
            assert many.failed == one.failed == 0
            ratios.append(many.requests / one.requests)

        reloads = gateway.reloads()
        bodies = [json.dumps(registration(number, uri)) for number in range(services)]
        beats = wrk(gateway.admin_port, "/internal/service", 2 * seconds,
                    post_script(gateway.folder, bodies), patience=10)
        assert beats.failed == 0 and gateway.reloads() == reloads
        assert len(gateway.services()) == services + len(live)
        return (f"| {services:,} | {statistics.median(live):.2f} s | {max(live):.2f} s "
                f"| {statistics.median(ratios):.2f} | {beats.per_second:,.0f} "
                f"| {megabytes(gateway.process.pid, 'VmHWM'):.0f} MB "
                f"| {megabytes(gateway.pid_of('nginx'), 'VmRSS'):.0f} MB |")


def churn_row(gateway: Gateway, uri: str, requests: int) -> str:
    """Keep-alive POSTs while a service comes or goes twice a second."""
    def load() -> tuple[int, int]:
        script = post_script(gateway.folder, ["order"])
        made = failed = 0
        while made < requests:
            run = wrk(gateway.port, "/s0", 5, script, patience=10)
            made, failed = made + run.requests, failed + run.failed
        return made, failed

    reloads = gateway.reloads()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(load)
        for step in itertools.takewhile(lambda _: not result.done(), itertools.count()):
            if step % 2 == 0:
                gateway.post(**registration(1, uri))
            else:
                gateway.admin("DELETE", "/internal/service/service-1")
            time.sleep(0.5)
    made, failed = result.result()
    return f"| {made:,} | {gateway.reloads() - reloads:.0f} | {failed} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, nargs="*", default=[1000, 10000])
    parser.add_argument("--seconds", type=int, default=2, help="of each run of wrk")
    parser.add_argument("--requests", type=int, default=1_000_000, help="under reloads")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backend = Node(folder, "", "location / { return 200 ok; }", access_log="off")
        stack.callback(backend.close)
        uri = f"http://127.0.0.1:{backend.port}"
        single = stack.enter_context(gateway_with(1, uri))

        print("| Services | Live, median | Live, worst | Last route | Heartbeats a second "
              "| Daemon, peak | nginx master |\n" + "|---" * 7 + "|")
        for services in options.services:
            print(scale_row(services, uri, single, options.seconds), flush=True)
        print("\n| Keep-alive requests | Reloads | Errors |\n|---|---|---|")
        print(churn_row(single, uri, options.requests))


if __name__ == "__main__":
    main()
