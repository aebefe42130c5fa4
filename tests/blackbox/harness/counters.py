"""The limiter's scripts and counters in Redis, as docs/storage.md describes them."""

import collections
import hashlib
import struct

from harness.system import ROOT

RATE, QUOTA, MONTHLY_QUOTA, CONCURRENCY = 0, 1, 3, 4
NO_ENDED_TERMS = struct.pack("<2d", 0, 0)
Reply = collections.namedtuple(
    "Reply", "status held free owed lease window_left ask_again others_may_return recalled "
    "standing inherited window")


def script_text(kind):
    name = {RATE: "rate", CONCURRENCY: "concurrency"}.get(kind, "quota")
    return "".join((ROOT / f"lua/limits/{part}.lua").read_text() for part in ("prelude", name))


def sync_request(kind, amount, holder=1, sequence=1, spent_total=0, need=0, spare=0, term=0,
                 billing_day=0):
    """For a limit of `amount` a second, whose burst is the same."""
    period = billing_day if kind == MONTHLY_QUOTA else 1000
    common = struct.pack("<16s2B3d3I2BHd7Id", holder.to_bytes(16), 0, kind, amount, amount, period,
                         1000, 1000, 50, 1, 0, sequence, term, 1_200_000, spent_total, 0, 0, 1,
                         need, spare, 0)
    no_slice = struct.pack("<BIHB3d2i", 0, 0, 0, 0, 0, 0, 0, -1, -1)
    return common + {RATE: no_slice, CONCURRENCY: bytes(4)}.get(kind, bytes(12))


def read_reply(reply):
    return Reply(*struct.unpack("<B6d3B2d", reply))


def counter_keys(client):
    return client.keys("hg:c2:*")


def consumer_counter(consumer, limit):
    """`limit` is as in "r1s" and "qmonth"."""
    return f"hg:c2:{limit[0]}:" + hashlib.sha256(f"{limit} c{consumer}".encode()).hexdigest()[:24]


def nodes_with_terms(client):
    return client.zcard("hg:{terms}:lasting")
