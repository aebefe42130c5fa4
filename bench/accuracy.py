"""Three real nodes against one perfect bucket that sees the same arrivals."""

import asyncio
import random
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.contenders import HEADGATE, LIMIT_REQ, LUA_REDIS, arena
from bench.table import heading, row

Arrivals = list[tuple[float, int]]  # seconds from the start, and the node
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
EVENLY, UNEVENLY = (1, 1, 1), (90, 9, 1)


@dataclass
class Result:
    sent: float
    answered: float
    passed: bool


def poisson(per_second: float, seconds: float, weights: tuple[int, ...] = EVENLY) -> Arrivals:
    chance = random.Random(1)
    arrivals, at = [], 0.0
    while (at := at + chance.expovariate(per_second)) < seconds:
        arrivals.append((at, chance.choices(range(3), weights)[0]))
    return arrivals


def bursts_after(per_second: float) -> tuple[Arrivals, list[int]]:
    """Eight times: steady traffic, then 1,000 requests on one node in 50 ms. With the places of
    those. Each burst meets the leases at another age."""
    arrivals: Arrivals = []
    places: list[int] = []
    began = 0.0
    for number in range(8):
        steady = 2 + number / 8
        arrivals += [(began + at, node) for at, node in poisson(per_second, steady)]
        places += range(len(arrivals), len(arrivals) + 1000)
        arrivals += [(began + steady + i / 20_000, 0) for i in range(1000)]
        began += steady + 1.5  # the bucket fills again
    return arrivals, places


async def play(ports: list[int], arrivals: Arrivals) -> list[Result]:
    """Sends each request at its time, whether or not earlier ones have been answered."""
    request = f"HEAD /?k={uuid.uuid4().hex} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
    idle: list[list[Streams]] = [
        [await asyncio.open_connection("127.0.0.1", port) for _ in range(200)] for port in ports]

    async def ask(node: int) -> Result:
        reader, writer = (idle[node].pop() if idle[node]
                          else await asyncio.open_connection("127.0.0.1", ports[node]))
        sent = time.monotonic()
        writer.write(request)
        reply = await reader.readuntil(b"\r\n\r\n")
        idle[node].append((reader, writer))
        return Result(sent, time.monotonic(), reply.startswith(b"HTTP/1.1 200"))

    began, asked = time.monotonic(), []
    for at, node in arrivals:
        await asyncio.sleep(max(began + at - time.monotonic(), 0))
        asked.append(asyncio.create_task(ask(node)))
    results = await asyncio.gather(*asked)
    for _, writer in (streams for node_idle in idle for streams in node_idle):
        writer.close()
    return sorted(results, key=lambda result: result.sent)


def perfect_bucket(results: list[Result], rate: int) -> list[bool]:
    tokens, last, verdicts = float(rate), results[0].sent, []
    for result in results:
        tokens, last = min(tokens + (result.sent - last) * rate, rate), result.sent
        verdicts.append(tokens >= 1)
        tokens -= verdicts[-1]
    return verdicts


def overshoot(results: list[Result], rate: int) -> float:
    """The most by which any window, from one request's start to another's end, is over."""
    passed = [result for result in results if result.passed]
    worst, best_start, ended = 0.0, float("-inf"), 0.0
    for index, result in enumerate(passed):
        best_start = max(best_start, result.sent * rate - index)
        ended = max(ended, result.answered)
        worst = max(worst, index + 1 + best_start - ended * rate - rate)
    return worst


def waited(nodes: list[Any]) -> float:
    return float(sum(node.metrics()["gateway_decision_redis_total"] for node in nodes))


def trial(name: str, rate: int, traffic: str, arrivals: Arrivals,
          counted: Sequence[int] = ()) -> None:
    """With `counted`, only the requests at those places are compared."""
    counted = counted or range(len(arrivals))
    with arena() as ground:
        nodes = [ground.contender(name, rate, workers=2) for _ in range(3)]
        results = asyncio.run(play([node.port for node in nodes], arrivals))
        perfect = perfect_bucket(results, rate)
        share = sum(results[i].passed for i in counted) / sum(perfect[i] for i in counted)
        at_once = f"{1 - waited(nodes) / len(results):.1%}" if name == HEADGATE else ""
        row(name, f"{rate} r/s", traffic, f"{share:.1%}", f"{overshoot(results, rate):.0f}",
            at_once, f"{ground.redis.script_calls() / len(results):.3f}")


def main() -> None:
    heading("Limiter", "Limit", "Traffic", "Of the perfect bucket", "Most over the limit",
            "Decided at once", "Calls a request")
    for name in (LIMIT_REQ, LUA_REDIS, HEADGATE):
        trial(name, 500, "A flood of 3,000 r/s", poisson(3000, 8))
    trial(HEADGATE, 500, "A flood of 9,000 r/s", poisson(9000, 8))
    for rate, seconds in ((500, 10), (50, 10), (10, 30)):
        trial(HEADGATE, rate, "95%, even", poisson(0.95 * rate, seconds))
        trial(HEADGATE, rate, "95%, split 90:9:1", poisson(0.95 * rate, seconds, UNEVENLY))
    for rate in (50, 10):
        trial(HEADGATE, rate, "A flood of 3,000 r/s", poisson(3000, 8))
    for share in (0.3, 0.8):
        trial(HEADGATE, 500, f"A burst on one node, after {share:.0%} on all",
              *bursts_after(share * 500))


if __name__ == "__main__":
    main()
