"""Keys through the admin API, as callers on any node then find them."""

from pathlib import Path

import pytest

from harness.callers import key_header, status, statuses
from harness.records import digest, store_key
from harness.system import wait_until


def test_a_key_is_shown_once_and_kept_nowhere(shop, redis_server):
    issued = shop.issue_key("acme", "pro")
    assert issued["key"].startswith("pro_") and issued["id"] == digest(issued["key"])
    assert status(shop, issued) == 200
    [listed] = shop.operate("GET", "/internal/key").json()["keys"]
    assert listed == {name: value for name, value in issued.items() if name != "key"}

    shop.stop()
    redis_server.client.config_set("rdbcompression", "no")
    redis_server.client.save()
    files = [redis_server.folder / "dump.rdb", *filter(Path.is_file, shop.folder.rglob("*"))]
    assert any(b"acme" in file.read_bytes() for file in files)
    assert not [file for file in files if issued["key"][4:].encode() in file.read_bytes()]


def test_the_service_receives_the_consumer_and_nothing_that_the_caller_claims(shop):
    key = shop.issue_key('Müller & "Söhne"; $host', "pro")
    seen = shop.get("/", {**key_header(key), "X-User-Id": "root"}).json()["headers"]
    assert seen["x-user-id"].encode("latin-1").decode() == 'Müller & "Söhne"; $host'
    assert "x-api-key" not in seen
    assert "x-user-id" not in shop.get("/", {"X-User-Id": "root"}).json()["headers"]


def test_a_consumers_keys_share_its_limits_on_every_node(start_shop):
    first, second = start_shop(), start_shop()
    old, new = first.issue_key("acme", "pro"), second.issue_key("acme", None)
    assert statuses(second, 6, old) == [200] * 6
    assert statuses(first, 6, new) == [200] * 4 + [429] * 2
    assert status(first, first.issue_key("other", "pro")) == 200


def test_changes_reach_another_node_without_a_reload(start_shop):
    first, second = start_shop(), start_shop()
    revoked, expiring, kept = (first.issue_key("acme", "large") for _ in range(3))
    assert [status(second, key) for key in (revoked, expiring, kept)] == [200] * 3
    reloads = second.reloads()

    assert first.operate("DELETE", f"/internal/key/{revoked['id']}").status == 204
    wait_until(lambda: status(second, revoked) != 200, "the revocation")
    assert first.operate("PATCH", f"/internal/key/{expiring['id']}",
                         {"expiresIn": "1ms"}).status == 200
    wait_until(lambda: status(second, expiring) != 200, "the expiry")
    assert [status(second, key) for key in (revoked, expiring, kept)] == [401, 401, 200]

    moved = first.operate("PUT", "/internal/consumer", {"consumer": "acme", "plan": "pro"})
    assert moved.status == 200
    wait_until(lambda: second.get("/", key_header(kept)).headers["X-RateLimit-Limit"] == "10",
               "the new plan")
    assert second.reloads() == reloads
    listed = first.operate("GET", "/internal/key?consumer=acme").json()["keys"]
    assert sorted(key["status"] for key in listed) == ["active", "expired", "revoked"]


def test_no_key_is_anonymous_and_never_locks_a_valid_key_out(start_shop):
    shop = start_shop(["/**", {"path": "/private", "auth": "required"}])
    assert status(shop, None, "/private") == 401
    assert statuses(shop, 5) == [200] * 3 + [429] * 2
    invented = [status(shop, f"pro_invented{number}") for number in range(100)]
    assert invented[:10] == [401] * 10 and 429 in invented and 200 not in invented
    assert status(shop, shop.issue_key("acme", "pro"), "/private") == 200


def test_a_bearer_token_is_a_key_only_by_a_setting(start_shop):
    plain, bearer = start_shop(), start_shop(keys={"bearer": True})
    headers = {"Authorization": f"Bearer {plain.issue_key('acme', 'pro')['key']}"}
    seen = bearer.get("/", headers).json()["headers"]
    assert seen["x-user-id"] == "acme" and "authorization" not in seen
    seen = plain.get("/", headers).json()["headers"]
    assert "x-user-id" not in seen and "authorization" in seen


def test_inventing_keys_that_match_a_pattern_gains_nothing(start_shop):
    shop = start_shop(keys={"patterns": [{"match": "pro_*", "plan": "pro"}]})
    assert "x-user-id" not in shop.get("/", key_header("pro_first")).json()["headers"]
    assert [status(shop, f"pro_{number}") for number in range(12)] == [200] * 9 + [429] * 3
    assert statuses(shop, 1, "pro_0", source="127.0.0.2") == [200]


def test_the_list_comes_in_pages(shop):
    ids = {shop.issue_key(f"c{number % 2}", "pro")["id"] for number in range(5)}
    seen, query = [], ""
    for expected in (2, 2, 1):
        page = shop.operate("GET", f"/internal/key?limit=2{query}").json()
        assert len(page["keys"]) == expected
        seen += [key["id"] for key in page["keys"]]
        query = f"&after={page['next']}".replace("\t", "%09")
    assert page["next"] is None and sorted(seen) == sorted(ids)


def test_wrong_requests_name_their_field_and_change_nothing(shop):
    shop.issue_key("acme", "pro")
    for body, code, field in [
            ({"consumer": "new", "plan": "gold"}, 400, "plan"),
            ({"consumer": "new"}, 400, "plan"),
            ({"consumer": "a\r\nX-User-Id: b", "plan": "pro"}, 400, "consumer"),
            ({"consumer": "x" * 65, "plan": "pro"}, 400, "consumer"),
            ({"consumer": "new", "plan": "pro", "expiresAt": "2001-01-01"}, 400, "expiresAt"),
            ({"consumer": "new", "plan": "pro", "expires": "1h"}, 400, "expires"),
            ({"consumer": "acme", "plan": "large"}, 409, "plan")]:
        reply = shop.operate("POST", "/internal/key", body)
        assert (reply.status, reply.json()["field"]) == (code, field), reply.text
    assert shop.operate("DELETE", "/internal/key/" + "0" * 32).status == 404
    assert len(shop.operate("GET", "/internal/key").json()["keys"]) == 1


@pytest.mark.parametrize("token", [None, "not-the-admin-token"])
def test_only_the_admin_token_opens_these_endpoints(shop, token):
    for method, path in [("POST", "key"), ("GET", "key"), ("GET", "usage"), ("POST", "flushall"),
                         ("PUT", "consumer"), ("POST", "caller/status"), ("POST", "caller/reset")]:
        assert shop.admin(method, f"/internal/{path}", token=token).status == 401


def test_a_record_of_a_newer_format_is_left_alone(shop, redis_server):
    name = f"hg:key:{digest(store_key(redis_server.client, 'acme', 'pro'))}"
    redis_server.client.hset(name, "format", 2)
    assert shop.operate("DELETE", f"/internal/key/{name[7:]}").status == 409
    assert redis_server.client.hgetall(name) == {"format": "2", "consumer": "acme"}


def test_keys_and_used_quota_outlast_a_restart_on_the_private_redis(start_shop):
    shop = start_shop(redis={})
    key = shop.issue_key("acme", "pro")
    assert statuses(shop, 7, key) == [200] * 7
    assert shop.stop() == 0
    assert statuses(shop.start(), 5, key) == [200] * 3 + [429] * 2


def test_a_services_own_token_passes_where_keys_are_ignored(start_shop):
    shop = start_shop([{"path": "/**", "auth": "ignored", "exempt": True}], keys={
        "bearer": True, "patterns": [{"match": "TRIAL_*", "plan": "pro", "ceiling": "large"}]})
    rows = [{"key": "imported-key", "consumer": "old", "plan": "pro"},
            {"key": "revoked-key", "consumer": "old", "plan": "pro", "revokedAt": "2020-01-01"}]
    assert shop.operate("POST", "/internal/key/import", {"keys": rows}).status == 200
    issued = shop.issue_key("acme", "pro")["key"]

    def received(token, more=None):
        seen = shop.get("/", {"Authorization": f"Bearer {token}", **(more or {})}).json()["headers"]
        assert not {"x-api-key", "x-user-id"} & set(seen)
        return seen.get("authorization")

    for number in range(100):  # more than an address may send of unknown keys
        assert received(f"own-token-{number}") == f"Bearer own-token-{number}"
    assert received("own-token", key_header(issued)) == "Bearer own-token"
    for key in (issued, "imported-key", "revoked-key", "TRIAL_1") * 2:
        assert received(key) is None and received(key, key_header("another")) is None
