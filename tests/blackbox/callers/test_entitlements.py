"""What a route asks of a caller's plan and scopes, and what the service is told of the caller."""

import json

from harness.callers import key_header, status, statuses
from harness.system import wait_until

GUARDED = ["/**", {"path": "/premium", "plans": ["pro", "large"]},
           {"path": "/reports", "scopes": ["reports", "orders:read"]}]


def test_a_route_needs_one_of_its_plans_and_all_of_its_scopes(start_shop):
    shop = start_shop(GUARDED)
    free = shop.issue_key("small", "free", scopes=["orders:read", "reports", "more"])
    partial = shop.issue_key("acme", "large", scopes=["reports", "orders:readonly", "orders"])
    for key, expected in [(None, [401, 401]), ("an-unknown-key", [401, 401]), (free, [403, 200]),
                          (partial, [200, 403]), (shop.issue_key("acme", None), [200, 403])]:
        assert [status(shop, key, path) for path in ("/premium", "/reports")] == expected
    refusal = shop.get("/premium", key_header(free))
    assert refusal.headers["Content-Type"] == "application/problem+json"
    assert refusal.json()["title"] == "Forbidden" and "plan" in refusal.json()["detail"]


def test_a_403_is_free_of_charge(start_shop):
    shop = start_shop(GUARDED)
    key = shop.issue_key("small", "free")
    assert statuses(shop, 5, key, "/premium") + statuses(shop, 5, key, "/reports") == [403] * 10
    assert statuses(shop, 4, key) == [200] * 3 + [429]
    wait_until(lambda: [row["requests"] for row in shop.operate("GET", "/internal/usage").json()]
               == [3], "the admitted requests alone are billed")


def test_a_key_with_the_most_scopes_keeps_every_one(start_shop):
    scopes = [f"{number:02}".ljust(100, "x") for number in range(32)]
    shop = start_shop([{"path": "/all", "scopes": scopes}])
    whole, short = (shop.issue_key("c" * 64, "large", scopes=s) for s in (scopes, scopes[:-1]))
    assert [status(shop, key, "/all") for key in (whole, short) * 5] == [200, 403] * 5


def test_changed_scopes_and_plans_reach_another_node(start_shop):
    first, second = start_shop(GUARDED), start_shop(GUARDED)
    key = first.issue_key("acme", "large", scopes=["reports", "orders:read"], label="ci")
    assert [status(second, key, path) for path in ("/premium", "/reports")] == [200, 200]
    changed = first.operate("PATCH", f"/internal/key/{key['id']}", {"scopes": None}).json()
    assert (changed["scopes"], changed["label"]) == ([], "ci")
    wait_until(lambda: status(second, key, "/reports") == 403, "the scopes are gone")
    first.operate("PUT", "/internal/consumer", {"consumer": "acme", "plan": "free"})
    wait_until(lambda: status(second, key, "/premium") == 403, "the plan is gone")


def test_while_instances_disagree_a_caller_needs_what_each_asks(start_shop, service):
    shop = start_shop("/fixed")
    shop.register("app", service.uri, [{"path": "/app", "plans": ["pro", "large"], "scopes": "a"}])
    shop.register("app", service.uri.replace("127.0.0.1", "localhost"),
                  [{"path": "/app/**", "plans": ["large", "free"]}])
    for plan, scopes, expected in [("large", ["a"], 200), ("large", [], 403), ("pro", ["a"], 403),
                                   ("free", ["a"], 403)]:
        assert status(shop, shop.issue_key(plan, plan, scopes=scopes), "/app") == expected


def test_the_service_is_told_the_plan_and_the_key_and_the_caller_can_set_neither(start_shop):
    shop = start_shop(["/**", {"path": "/open", "auth": "ignored"}],
                      keys={"patterns": [{"match": "own_*", "plan": "large"}]})
    key = shop.issue_key("acme", "pro")
    claims = {"X-User-Plan": "large", "X_User_Plan": "large", "x-key-id": "1", "X_Key-Id": "1"}

    def told(key, path="/"):
        seen = shop.get(path, {**claims, **key_header(key)}).json()["headers"]
        return {name: value for name, value in seen.items() if name.endswith(("plan", "key-id"))}

    assert told(key) == {"x-user-plan": "pro", "x-key-id": key["id"]}
    assert told(None) == told("own_key") == told(key, "/open") == {}


def test_labels_and_scopes_outlast_an_export(start_shop, cli, redis_server, tmp_path):
    shop = start_shop(GUARDED)
    key = json.loads(cli(shop, "keys", "issue", "acme", "--plan", "pro", "--label", "Büro",
                         "--scopes", "reports", "--json"))
    assert "orders:read,reports  Büro" in cli(shop, "keys", "set", key["id"], "--scopes",
                                              "reports,orders:read")
    cli(shop, "keys", "export", tmp_path / "keys.jsonl")
    redis_server.client.delete(f"hg:key:{key['id']}")
    cli(shop, "keys", "import", tmp_path / "keys.jsonl")
    assert json.loads(cli(shop, "keys", "list", "--json"))[0]["label"] == "Büro"
    cli(shop, "keys", "import", "-",
        input="consumer,plan,key,scopes\nacme,pro,an-old-key,reports orders:read\n")
    assert [status(shop, each, "/reports") for each in (key, "an-old-key")] == [200, 200]


def test_wrong_values_name_their_field(shop, service):
    for more, field in [({"scopes": ["a b"]}, "scopes[0]"), ({"scopes": [1]}, "scopes[0]"),
                        ({"scopes": ["a"] * 33}, "scopes"), ({"label": "a\nb"}, "label"),
                        ({"label": "x" * 201}, "label")]:
        reply = shop.operate("POST", "/internal/key", {"consumer": "c", "plan": "pro", **more})
        assert (reply.status, reply.json()["field"]) == (400, field)
    assert shop.operate("GET", "/internal/consumer").json()["consumers"] == []
    for terms, field in [({"plans": []}, "plans"), ({"plans": ["a,b"]}, "plans[0]"),
                         ({"scopes": [""]}, "scopes[0]"),
                         ({"plans": "pro", "auth": "ignored"}, "auth")]:
        reply = shop.post("app", service.uri, [{"path": "/app", **terms}])
        assert (reply.status, reply.json()["field"]) == (400, f"routes[0].{field}")
