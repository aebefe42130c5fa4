"""Fills a Redis with what a fleet has stored after a year, as docs/storage.md describes it."""

import datetime
import json
import time
from typing import Any

from bench.usage import fold_all, write_month
from harness.usage import Row, add_batch, pack_row

PLANS = {"free": {"rate": "1/s"}, "pro": [{"rate": "500/s"}, {"quota": 10 ** 9, "window": "month"}]}
AT_ONCE = 1000

CONSUMERS_WITH_KEYS = """
for number = ARGV[1], ARGV[2] - 1 do
    local id, name = redis.sha1hex(number):sub(1, 32), string.format('consumer-%05d', number)
    redis.call('HSET', 'hg:consumer:' .. name, 'format', 1, 'plan', 'pro')
    redis.call('HSET', 'hg:key:' .. id, 'format', 1, 'consumer', name, 'plan', 'pro',
               'created', string.format('%.0f', 1700000000000 + number))
    redis.call('ZADD', 'hg:keys1', 0, name .. '\\t' .. id)
    redis.call('APPEND', 'hg:keys1:ids', id:sub(1, 8))
end
redis.call('SET', 'hg:keys1:backfill', 'done')"""


def in_parts(count: int) -> list[range]:
    return [range(start, min(start + AT_ONCE, count)) for start in range(0, count, AT_ONCE)]


def store_consumers(client: Any, count: int) -> None:
    """Each has one key, and is named consumer-00000 and so on."""
    for part in in_parts(count):
        client.eval(CONSUMERS_WITH_KEYS, 0, part.start, part.stop)


def store_usage(client: Any, consumers: int, months: int) -> None:
    """A row for each of their days, and for today. A control plane has to run."""
    for month in range(1, months + 1):
        write_month(client, month, consumers)
    today = str(datetime.datetime.now(datetime.timezone.utc).date())
    for part in in_parts(consumers):
        add_batch(client, b"".join(
            pack_row(Row(today, f"consumer-{number:05}", "shop"), number + 1, number + 1)
            for number in part))
    fold_all(client)


def store_audit_trail(client: Any, count: int) -> None:
    first = int(time.time() - 86400) * 10 ** 6
    for part in in_parts(count):
        client.zadd("hg:{audit1}:operators", {f"{first + number} " + json.dumps(
            {"actor": "admin", "address": "127.0.0.1", "action": "consumer.set",
             "target": f"consumer-{number:05}", "details": {"plan": "pro"}}): 0 for number in part})
