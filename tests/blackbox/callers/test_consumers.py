"""Consumers as records."""

import json
from urllib.parse import quote

from harness.records import digest, store_key


def put(shop, name, **members):
    return shop.operate("PUT", "/internal/consumer", {"consumer": name, **members})


def listed(shop, query=""):
    return shop.operate("GET", f"/internal/consumer{query}").json()


def test_absent_members_stay_and_null_clears(shop):
    made = put(shop, "acme", plan="pro", limits={"quota": 7, "window": "1h"}, billingDay=31,
               billingId="cus_1").json()
    assert made == {"consumer": "acme", "plan": "pro", "limits": [{"quota": 7, "window": "1h"}],
                    "billingDay": 31, "billingId": "cus_1"}
    assert put(shop, "acme", plan="large").json() == {**made, "plan": "large"}
    assert shop.issue_key("acme", None)["plan"] == "large"
    put(shop, "acme", limits=None, billingDay=None)
    assert listed(shop, "?consumer=acme")["consumers"] == [
        {**made, "plan": "large", "limits": [], "billingDay": None}]
    assert listed(shop, "?consumer=acm") == {"consumers": [], "next": None}


def test_the_list_has_each_consumer_once_however_it_was_made(shop, redis_server):
    for _ in range(7):
        shop.issue_key("a", "pro")
    for name in ("a b", "ä&", "b"):
        put(shop, name, plan="free")
    shop.issue_key("b", None)
    first_release = store_key(redis_server.client, "aa", "pro")
    redis_server.client.zadd("hg:keys1", {f"aa\t{digest(first_release)}": 0})
    pages, after = [], ""
    while after is not None:
        page = listed(shop, f"?limit=2&after={quote(after)}")
        pages.append([each["consumer"] for each in page["consumers"]])
        after = page["next"]
    assert pages == [["a", "a b"], ["aa", "b"], ["ä&"]]


def test_a_wrong_value_names_its_field_and_changes_nothing(shop):
    before = put(shop, "acme", plan="pro", billingDay=5).json()
    for members, field in [
            ({"plan": "gold"}, "plan"), ({"plan": None}, "plan"), ({"billingDay": 0}, "billingDay"),
            ({"billingDay": 32}, "billingDay"), ({"billingDay": "5"}, "billingDay"),
            ({"billingId": ""}, "billingId"), ({"billingId": "a\nb"}, "billingId"),
            ({"limits": [{"rate": "5"}]}, "limits[0].rate"), ({"limit": []}, "limit"),
            ({"limits": [{"rate": "5/s"}, {"rate": "6/s"}]}, "limits[1]")]:
        reply = put(shop, "acme", **{"billingId": "cus_2", **members})
        assert (reply.status, reply.json()["field"]) == (400, field), reply.text
    assert put(shop, "new", billingDay=1).json()["field"] == "plan"
    assert listed(shop)["consumers"] == [before]


def test_the_commands(shop, cli):
    shown = cli(shop, "consumers", "set", "acme", "--plan", "pro", "--billing-day", 15,
                "--billing-id", "cus_1", "--limits", "rate=5/s burst=9, quota=20 window=month")
    assert "rate=5r/s burst=9, quota=20 window=month" in shown
    assert cli(shop, "consumers", "list") == cli(shop, "consumers", "show", "acme") == shown
    cli(shop, "consumers", "set", "acme", "--limits", "none", "--billing-id", "none")
    assert json.loads(cli(shop, "consumers", "list", "--json")) == [
        {"consumer": "acme", "plan": "pro", "limits": [], "billingDay": 15, "billingId": None}]
    assert "no consumer" in cli(shop, "keys", "move", "amce", "pro", succeeds=False)
    assert "--billing-day" in cli(shop, "consumers", "set", "acme", "--billing-day", 32,
                                  succeeds=False)
