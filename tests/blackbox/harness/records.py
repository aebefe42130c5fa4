"""Keys in Redis, as docs/storage.md describes them."""

import hashlib


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def store_key(client, consumer, plan, /, secret="secret", **fields):
    """As release 0.1.0 does, without a copy of the plan unless `fields` has one. Returns it."""
    body = f"{plan}_{digest(consumer + secret)}"
    key = body + digest(body)[:6]
    client.hset(f"hg:consumer:{consumer}", mapping={"format": 1, "plan": plan})
    client.hset(f"hg:key:{digest(key)}", mapping={"format": 1, "consumer": consumer, **fields})
    return key


def log_key_step(client, step, subject="*"):
    client.xadd("hg:keys1:log", {step: subject})
