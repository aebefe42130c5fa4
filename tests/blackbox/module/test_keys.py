"""API keys in a hand-written nginx.conf."""

import socket
import time
import uuid

import pytest

from harness.records import digest, store_key
from harness.system import wait_until
from harness.traffic import every

PLANS = """
    headgate_plan free quota=3 window=1h;
    headgate_plan pro quota=5 window=1h;
    headgate_plan big rate=100000r/s;
"""


@pytest.fixture
def start_gate(start_node, store, upstream):
    def start(http="headgate_keys anonymous=free;", **options):
        return start_node(store + PLANS + http, f"""
            underscores_in_headers on;
            headgate_auth optional;
            headgate_limit @caller;
            location / {{ proxy_pass {upstream.url}; }}
            location /private {{ headgate_auth required; proxy_pass {upstream.url}; }}
            location /public {{ headgate_auth ignored; proxy_pass {upstream.url}; }}
            location /unlimited {{ headgate_limit off; empty_gif; }}""", **options)

    return start


@pytest.fixture
def issue(redis_server):
    def make(*arguments, **fields):
        return {"X-API-Key": store_key(redis_server.client, *arguments, **fields)}

    return make


def received(reply, name):
    return [value for header, value in reply.json()["headers"] if header.replace("_", "-") == name]


def test_a_consumers_keys_share_its_limits(start_gate, issue):
    node = start_gate(workers=2)
    old, new = issue("acme", "pro", "old"), issue("acme", "pro", "new")
    assert node.statuses(3, headers=old) + node.statuses(3, headers=new) == [200] * 5 + [429]
    assert node.get(headers=issue("other", "pro")).status == 200


def test_the_service_gets_the_consumer_and_never_the_key_or_a_claimed_user(start_gate, issue):
    node = start_gate()
    claims = {"X-User-Id": "admin", "x_user_id": "admin", "X-Other": "kept"}
    for extra in ({}, claims):
        reply = node.get("/private", {**extra, **issue("Acme Ltd", "big")})
        assert received(reply, "x-user-id") == ["Acme Ltd"]
        assert received(reply, "x-api-key") == []
    anonymous = node.get("/", claims)
    assert (received(anonymous, "x-user-id"), received(anonymous, "x-other")) == ([], ["kept"])


def test_without_a_key_a_caller_is_anonymous_or_unauthorized(start_gate, issue):
    node = start_gate()
    reply = node.get("/private")
    assert (reply.status, reply.json()["status"]) == (401, 401)
    assert reply.headers["WWW-Authenticate"] == 'ApiKey header="X-API-Key"'
    assert node.statuses(4) == [200, 200, 200, 429]
    assert node.get(headers=issue("acme", "pro")).status == 200
    assert start_gate("").get().status == 401


def test_an_ignored_key_is_neither_checked_nor_passed_on(start_gate, issue):
    node = start_gate()
    for key in (issue("acme", "big"), {"X-API-Key": "invented"}, {}):
        reply = node.get("/public", {"X-User-Id": "admin", **key})
        assert received(reply, "x-user-id") == received(reply, "x-api-key") == []
    assert node.get("/public", issue("acme", "big")).status == 429


def test_a_bearer_token_is_a_key_only_by_a_setting(start_gate, issue):
    key = issue("acme", "big")
    bearer = {"Authorization": f"bearer {key['X-API-Key']}"}
    assert start_gate().get("/private", bearer).status == 401
    node = start_gate("headgate_keys bearer;")
    for headers in (bearer, {**bearer, **key}):
        reply = node.get("/private", headers)
        assert (received(reply, "x-user-id"), received(reply, "authorization")) == (["acme"], [])
    own = node.get("/private", {"Authorization": "Bearer for-the-service", **key})
    assert received(own, "authorization") == ["Bearer for-the-service"]


def test_two_key_headers_are_refused(start_gate):
    with socket.create_connection(("127.0.0.1", start_gate().port)) as client:
        client.sendall(b"GET / HTTP/1.0\r\nX-API-Key: a\r\nX-API-Key: b\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 400"


def test_changes_reach_a_busy_key_without_a_reload(start_gate, issue, redis_server):
    node, key = start_gate(), issue("acme", "big")
    assert node.get(headers=key).headers["X-RateLimit-Limit"] == "100000"
    redis_server.client.hset("hg:consumer:acme", "plan", "pro")
    wait_until(lambda: node.get(headers=key).headers["X-RateLimit-Limit"] == "5")
    redis_server.client.hset(f"hg:key:{digest(key['X-API-Key'])}", "revoked", 1)
    wait_until(lambda: node.get(headers=key).status == 401, "the revocation")


def test_a_key_expires(start_gate, issue):
    node, now_ms = start_gate(), int(time.time() * 1000)
    assert node.get(headers=issue("a", "big", expires=now_ms + 600_000)).status == 200
    assert node.get(headers=issue("b", "big", expires=now_ms - 1)).status == 401


def test_a_consumer_on_an_undefined_plan_gets_what_anyone_would(start_gate, issue):
    node = start_gate()
    assert node.statuses(4, headers=issue("acme", "gold")) == [200] * 3 + [429]
    assert 'consumer "acme"' in node.log()
    assert start_gate("").get(headers=issue("other", "gold")).status == 403


def test_invented_keys_get_401_then_429_and_lock_no_real_key_out(start_gate, issue):
    node = start_gate("headgate_keys anonymous=free unknown=1r/h;")
    client = node.connect()
    replies = [client.get("/", {"X-API-Key": f"pro_{uuid.uuid4().hex}"}) for _ in range(1000)]
    assert [reply.status for reply in replies] == [401] * 20 + [429] * 980
    assert int(replies[-1].headers["Retry-After"]) > 0
    metrics = node.metrics()
    assert metrics["gateway_key_lookups_total"] == 20
    assert metrics["gateway_zone_entries"] < 500
    assert node.get(headers=issue("acme", "pro")).status == 200
    assert node.get().status == 200


def test_a_known_key_works_through_a_stall(start_gate, issue, redis_server, cleanup):
    node, known, new = start_gate(), issue("acme", "big"), issue("new", "big")
    assert node.get("/unlimited", known).status == 200
    redis_server.freeze()
    cleanup.callback(redis_server.thaw)
    for _ in every(0.01, lasting=2.5):
        assert node.get("/unlimited", known).status == 200
    assert node.get("/unlimited", new).status == 503


def test_a_patterned_key_is_unverified_and_held_to_a_ceiling(start_gate, issue):
    node = start_gate("headgate_key_pattern pro_* plan=pro; headgate_key_pattern uuid plan=free"
                      " ceiling=big;")
    reply = node.get("/private", {"X-API-Key": "pro_0", "X-User-Id": "admin"})
    assert (received(reply, "x-user-id"), received(reply, "x-api-key")) == ([], ["pro_0"])
    invented = [node.get("/", {"X-API-Key": f"pro_{i}"}).status for i in range(1, 200)]
    assert invented == [200] * 4 + [429] * 195
    assert node.metrics()["gateway_key_lookups_total"] < 60
    assert received(node.get(headers=issue("acme", "pro")), "x-user-id") == ["acme"]

    token = str(uuid.uuid4())
    spellings = [token, token.upper()] * 2
    assert [node.get("/", {"X-API-Key": t}).status for t in spellings] == [200, 200, 200, 429]
    assert node.get("/", {"X-API-Key": str(uuid.uuid4())}).status == 200


def test_a_revoked_key_does_not_fall_back_on_a_pattern(start_gate, issue):
    node = start_gate("headgate_key_pattern pro_* plan=pro;")
    assert node.get(headers=issue("acme", "pro", revoked=1)).status == 401


def test_patterns_need_no_redis(start_node):
    node = start_node(PLANS + "headgate_keys header=X-Token; headgate_key_pattern t* plan=free;",
                      "location / { headgate_auth required; headgate_limit @caller; return 204; }")
    assert node.statuses(4, headers={"x-token": "t1"}) == [204, 204, 204, 429]
    assert node.get(headers={"x-token": "other"}).status == 401


def test_a_request_in_http_09_can_carry_a_key(start_node, store, issue):
    node = start_node(store + PLANS, "location / { headgate_auth required key=$arg_key;"
                      "return 200 $headgate_consumer; }")
    with socket.create_connection(("127.0.0.1", node.port)) as client:
        client.sendall(f"GET /?key={issue('acme', 'pro')['X-API-Key']}\r\n".encode())
        assert client.recv(100) == b"acme"


@pytest.mark.parametrize("revoked", [True, False])
def test_retrying_one_bad_key_locks_no_other_out(start_gate, issue, redis_server, revoked):
    node = start_gate("headgate_keys unknown=1r/h;")
    bad = issue("acme", "big", "old", **({"revoked": 1} if revoked else {}))
    if not revoked:
        redis_server.client.flushall()
    codes = node.statuses(40, headers=bad)
    assert (codes[0], codes[-1]) == (401, 429)
    assert node.get(headers=issue("acme", "big", "new")).status == 200


def test_admitted_patterned_keys_hide_no_issued_one(start_gate, redis_server):
    node = start_gate("headgate_keys unknown=1r/h; headgate_key_pattern uuid plan=big;")
    assert {node.get("/", {"X-API-Key": str(uuid.uuid4())}).status for _ in range(40)} == {200}
    imported = str(uuid.uuid4())
    redis_server.client.hset(f"hg:key:{digest(imported)}",
                             mapping={"format": 1, "consumer": "acme", "revoked": 1})
    assert node.get("/", {"X-API-Key": imported}).status == 401


def test_the_keys_header_can_still_be_a_limits_key(start_node, store, issue):
    node = start_node(store + PLANS, "location / { headgate_auth required;"
                      "headgate_limit free key=$http_x_api_key; empty_gif; }")
    for consumer in ("acme", "other"):
        assert node.statuses(4, headers=issue(consumer, "big")) == [200, 200, 200, 429]


def test_a_location_can_ask_for_plans_and_scopes(start_node, store, upstream, issue):
    node = start_node(store + PLANS, f"""
        location / {{
            headgate_auth required plans=pro,big scopes=read,write;
            headgate_limit @caller;
            proxy_pass {upstream.url};
        }}""")
    callers = [{}, issue("small", "free", scopes="read write"), issue("a", "pro", scopes="read")]
    assert [node.get(headers=caller).status for caller in callers] == [401, 403, 403]
    reply = node.get(headers={**issue("b", "big", scopes="read write"), "X-User-Plan": "free"})
    assert received(reply, "x-user-plan") == ["big"]
