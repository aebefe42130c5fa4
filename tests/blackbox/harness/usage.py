"""Usage in Redis, as docs/storage.md describes it."""

import collections
import datetime
import io
from typing import NamedTuple

import redis

INBOX = "hg:usage2:{inbox}"
EPOCH = datetime.date(1970, 1, 1)
SENDERS_SECONDS = 35 * 86400


class Row(NamedTuple):
    date: str
    consumer: str
    service: str
    plan: str = "pro"
    key_id: bytes = bytes(16)


def pack_number(number):
    packed = bytearray()
    while number >= 128:
        packed.append(number & 127 | 128)
        number >>= 7
    return bytes(packed) + bytes([number])


def pack_text(text):
    return pack_number(len(text)) + text


def pack_row(row, requests, units, errors=0):
    """A count below zero takes usage back."""
    day = (datetime.date.fromisoformat(row.date) - EPOCH).days
    return b"".join(map(pack_text, [
        row.consumer.encode(), row.service.encode(), row.plan.encode(), row.key_id,
        b"".join(pack_number(number % 2 ** 64) for number in (day, requests, units, errors))]))


def read_number(stream):
    number, shift = 0, 0
    while (byte := stream.read(1)[0]) >= 128:
        number, shift = number | (byte & 127) << shift, shift + 7
    return number | byte << shift


def unpack_rows(packed):
    """Each row, with its requests, units and errors."""
    stream = io.BytesIO(packed)
    while stream.tell() < len(packed):
        *names, key_id, days = (stream.read(read_number(stream)) for _ in range(5))
        numbers, date = io.BytesIO(days), EPOCH
        while numbers.tell() < len(days):
            step, *counts = (read_number(numbers) for _ in range(4))
            date += datetime.timedelta(step)
            yield Row(str(date), *(name.decode() for name in names), key_id), counts


def add_batch(client, packed):
    """As a node would."""
    with client.pipeline() as pipeline:
        pipeline.xadd(INBOX, {"rows": packed}).hincrby(f"{INBOX}:state", "waiting", len(packed))
        return pipeline.execute()[1]


def add_format1_batch(client, sender, number, date, usage):
    """As a node of format 1 would. `usage` has requests and units by consumer and service."""
    day = f"hg:usage1:{{{date}}}"
    with client.pipeline() as pipeline:
        pipeline.hset(f"{day}:senders", sender, number).expire(f"{day}:senders", SENDERS_SECONDS)
        for (consumer, service), (requests, units) in usage.items():
            pipeline.hincrby(day, f"r\t{consumer}\t{service}", requests)
            pipeline.hincrby(day, f"u\t{consumer}\t{service}", units)
            pipeline.zincrby(f"{day}:requests", requests, consumer)
            pipeline.zincrby(f"{day}:units", units, consumer)
        pipeline.execute()


def position(text):
    return tuple(map(int, text.split(b"-")))


def stored_rows(client):
    """The rows in format 2 on one server. It does not merge the copies of a migration."""
    where = client.connection_pool.connection_kwargs
    with redis.Redis(where["host"], where["port"]) as binary:
        batches = binary.xrange(INBOX)
        partitions = {int(key.split(b":")[-1]): binary.hgetall(key)
                      for key in binary.keys("hg:usage2:totals:*")}
    folded = {number: position(fields.pop(b"folded")) for number, fields in partitions.items()}
    found = [each for fields in partitions.values() for page in fields.values()
             for each in unpack_rows(page)]
    found += [(row, counts) for id_, batch in batches for row, counts in unpack_rows(batch[b"rows"])
              if position(id_) > folded.get(redis.crc.key_slot(row.consumer.encode()) % 256, ())]
    rows = collections.defaultdict(lambda: [0, 0, 0])
    for row, counts in found:
        rows[row] = [(held + more) % 2 ** 64 for held, more in zip(rows[row], counts)]
    return {row: counts for row, counts in rows.items() if any(counts)}


def stored_usage(client):
    """Requests and units by consumer and service, over all days and both formats."""
    usage = collections.defaultdict(lambda: [0, 0])
    for day in client.keys("hg:usage1:{*}"):
        for field, count in client.hgetall(day).items():
            kind, consumer, service = field.split("\t")
            usage[consumer, service]["ru".index(kind)] += int(count)
    for row, (requests, units, _) in stored_rows(client).items():
        usage[row.consumer, row.service][0] += requests
        usage[row.consumer, row.service][1] += units
    return usage
