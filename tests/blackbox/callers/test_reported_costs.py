"""Routes whose cost is known after the reply, and examples/llm.yaml with the official clients."""

import contextlib
import json
import subprocess
from pathlib import Path

import pytest

from harness.callers import key_header, status, statuses
from harness.docs import docs_status, serving, small_document
from harness.llm import open_stream
from harness.npm import install_packages
from harness.system import ROOT, wait_until

SEARCH = {"path": "/search", "cost": {"reserve": 5, "from": "header"}}
CALLS = 6  # in sdk/call.mjs


def expect_usage(gateway, requests, units, errors=0):
    def totals():
        rows = gateway.operate("GET", "/internal/usage?by=consumer").json()
        return [(row["requests"], row["units"], row["errors"]) for row in rows]

    wait_until(lambda: totals() == [(requests, units, errors)], f"{requests} requests of {units}")


def test_a_registered_route_is_charged_and_billed_what_it_reports(start_shop, llm):
    shop = start_shop("/plain")
    shop.register("llm", llm.uri, [SEARCH, "/v1/**"])
    assert SEARCH in shop.services()["llm"]["routes"]
    key = shop.issue_key("acme", "pro")
    posing = {**key_header(key), "X-Cost-Limit": "99", "X_Cost_Limit": "99"}
    for path in ("/search?cost=2", "/v1/messages?cost=9", "/search?status=502"):
        assert "X-Cost" not in shop.get(path, posing).headers
    assert [[value for name, value in headers.items() if "cost" in name.lower()]
            for headers in llm.headers] == [["5"], [], ["5"]]
    assert statuses(shop, 4, key, "/search?cost=1") == [200] * 3 + [429]
    expect_usage(shop, 5, 6, 1)


@pytest.mark.parametrize("cost, field", [
    ({"reserve": 5}, "from"), ({"from": "usage"}, "reserve"), ({"reserve": 0, "from": "usage"},
                                                               "reserve"),
    ({"reserve": 5, "from": "body"}, "from"), ({"reserve": 10 ** 8, "from": "usage"}, "reserve"),
    ({"reserve": 5, "from": "usage", "most": 9}, "most")])
def test_a_wrong_cost_names_its_field(gateway, service, cost, field):
    reply = gateway.post("shop", service.uri, [{"path": "/a", "cost": cost}])
    assert (reply.status, reply.json()["field"]) == (400, f"routes[0].cost.{field}")
    assert gateway.services() == {}


def test_the_docs_tell_an_operations_reserve(gateway, service):
    service.handlers["/doc"] = serving(small_document("/search"))
    gateway.register("shop", service.uri, [SEARCH], openApiUrl="/doc")
    docs_status(gateway, "shop", "fresh")
    operation = gateway.get("/api/v1/docs").json()["paths"]["/search"]["get"]
    assert "a reserve of 5" in operation["description"]
    assert (operation["x-headgate-cost"], operation["x-headgate-cost-from"]) == (5, "header")


def test_a_consumers_own_limits_are_settled_too(start_shop, llm):
    shop = start_shop(services=[{"name": "llm", "uri": llm.uri, "routes": [SEARCH, "/**"]}])
    terms = {"consumer": "acme", "plan": "free", "billingDay": 31,
             "limits": [{"quota": 8, "window": "1h"}, {"quota": 8, "window": "month"}]}
    assert shop.operate("PUT", "/internal/consumer", terms).status == 200
    key = shop.issue_key("acme", "free")
    assert statuses(shop, 9, key, "/v1/messages?status=500") == [500] * 9
    assert statuses(shop, 5, key, "/search?cost=1") == [200] * 4 + [429]
    expect_usage(shop, 4, 4, 9)


def test_streams_on_two_nodes_stay_within_one_budget(start_shop, llm):
    settings = {"plans": {"free": {"quota": 1000, "window": "day"}}, "services": [
        {"name": "llm", "uri": llm.uri,
         "routes": ["/**", {"path": "/v1/**", "cost": {"reserve": 100, "from": "usage"}}]}]}
    nodes = [start_shop(**settings) for _ in range(2)]
    key = nodes[0].issue_key("acme", "free")
    with contextlib.ExitStack() as stack:
        streams = [open_stream(stack.enter_context(node.connect()), key_header(key))
                   for node in nodes * 7]
        assert [stream.status for stream in streams] == [200] * 10 + [429] * 4
        assert {stream.headers["Retry-After"] for stream in streams[10:]} == {"1"}
        assert nodes[0].reload_settings(plans={"free": {"quota": 1050, "window": "day"}})
        assert nodes[1].reload_settings(plans={"free": {"quota": 1050, "window": "day"}})
        nodes[1].reload_nginx()
        llm.release.set()
        assert all(b"[DONE]" in stream.read() for stream in streams[:10])
    wait_until(lambda: status(nodes[0], key, "/v1/messages?tokens=100") == 200, "the rest is free")
    assert [status(node, key, "/v1/messages?tokens=100")
            for node in nodes * 4] == [200] * 6 + [429] * 2
    expect_usage(nodes[0], 17, 1000)


@pytest.fixture(scope="module")
def call_with_sdks(tmp_path_factory):
    folder = install_packages(Path(__file__).parent / "sdk", tmp_path_factory.mktemp("sdk"))
    return lambda gateway, key: json.loads(subprocess.run(
        ["node", folder / "call.mjs", f"http://127.0.0.1:{gateway.port}", key["key"]],
        check=True, stdout=subprocess.PIPE, timeout=120).stdout)


def test_the_example_serves_the_official_clients(call_with_sdks, new_gateway, llm, monkeypatch):
    gateway = new_gateway()
    gateway.settings_file = ROOT / "examples/llm.yaml"
    for name, value in {"PORT": gateway.port, "ADMIN_PORT": gateway.admin_port,
                        "LLM_URL": llm.uri}.items():
        monkeypatch.setenv(name, str(value))
    gateway.start()

    assert call_with_sdks(gateway, gateway.issue_key("acme", "pro")) == [30] * CALLS
    expect_usage(gateway, CALLS, 30 * CALLS)
    assert not any("Authorization" in seen or "X-API-Key" in seen for seen in llm.headers)

    spent = gateway.issue_key("spent", "free")
    wait_until(lambda: status(gateway, spent, "/v1/messages?tokens=19000") == 429, "a spent quota")
    denied = gateway.metrics()["gateway_decision_denied_total"]
    for key, text in ((spent, "429 Over the limit of plan free"),
                      (gateway.issue_key("broke", "prepaid"), "402 Your balance")):
        assert [error[:len(text)] for error in call_with_sdks(gateway, key)] == [text] * CALLS
    assert gateway.metrics()["gateway_decision_denied_total"] == denied + 2 * CALLS, "no retries"
