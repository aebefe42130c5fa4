"""Keys and usage in Redis, as docs/storage.md describes them."""

import collections
import hashlib


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def store_key(client, consumer, plan, secret="secret", **fields):
    """As release 0.1.0 does, without a copy of the plan. Returns the key."""
    body = f"{plan}_{digest(consumer + secret)}"
    key = body + digest(body)[:6]
    client.hset(f"hg:consumer:{consumer}", mapping={"format": 1, "plan": plan})
    client.hset(f"hg:key:{digest(key)}", mapping={"format": 1, "consumer": consumer, **fields})
    return key


def log_key_step(client, step, subject="*"):
    client.xadd("hg:keys1:log", {step: subject})


def stored_usage(client):
    """Requests and units by consumer and service, over all days."""
    usage = collections.defaultdict(lambda: [0, 0])
    for day in client.keys("hg:usage1:{*}"):
        for field, count in client.hgetall(day).items():
            kind, consumer, service = field.split("\t")
            usage[consumer, service]["ru".index(kind)] += int(count)
    return usage
