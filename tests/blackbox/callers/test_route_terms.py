"""A route's cost, own limit, exemption, shadow and cache."""

import itertools

from harness.callers import key_header, status, statuses
from harness.system import wait_until

TWICE = {"quota": 2, "window": "1h"}


def test_a_routes_own_limit_is_charged_with_the_plan_or_not_at_all(start_shop):
    shop = start_shop(["/**", {"path": "/search", "cost": 3, "limit": TWICE}])
    key, other = shop.issue_key("acme", "pro"), shop.issue_key("other", "pro")
    assert statuses(shop, 5, key, "/search") == [200] * 2 + [429] * 3
    assert statuses(shop, 5, key) == [200] * 4 + [429]
    assert status(shop, other, "/search") == 200
    wait_until(lambda: 'of the route \\"/search' in shop.operate(
        "POST", "/internal/caller/status", {"consumer": "acme"}).text, "support names the route")


def test_a_registered_route_keeps_its_terms_on_another_node(start_shop, service):
    first, second = start_shop("/fixed"), start_shop("/fixed")
    first.register("search", service.uri, [{"path": "/search", "exempt": True, "limit": TWICE}])
    wait_until(lambda: "search" in second.services(), "the other node knows it")
    second.settle()
    assert statuses(second, 3, path="/search") == [200, 200, 429]
    assert statuses(first, 4, path="/fixed") == [200] * 3 + [429]


def test_an_exempt_route_serves_a_caller_who_has_nothing_left(start_shop):
    shop = start_shop(["/**", {"path": "/health", "exempt": True}])
    assert statuses(shop, 5, path="/health") + statuses(shop, 4) == [200] * 8 + [429]
    assert status(shop, None, "/health") == 200


def test_a_shadow_limit_leaves_the_others_in_force(start_shop, service):
    limits = [{"quota": 3, "window": "day"}, {"rate": "1/h", "shadow": True}]
    shop = start_shop(plans={"free": limits})
    shop.register("search", service.uri, [{"path": "/search", "exempt": True, "limit": limits}])
    for path in ("/", "/search"):
        assert statuses(shop, 4, path=path) == [200, 200, 200, 429]
    shown = shop.operate("POST", "/internal/caller/status", {"address": "127.0.0.1"}).json()
    assert [limit["shadow"] for limit in shown["limits"]] == [False, True] * 2


def test_a_shadow_counts_what_it_would_refuse(start_shop):
    shop = start_shop(["/**", {"path": "/trial", "shadow": True}],
                      plans={"free": TWICE, "trial": {**TWICE, "shadow": True}})
    assert statuses(shop, 5, path="/trial") == [200] * 5
    assert statuses(shop, 6, shop.issue_key("acme", "trial")) == [200] * 6
    assert shop.metrics()["gateway_decision_shadow_denied_total"] == 3 + 4
    assert status(shop, None) == 429


def counting(service, path, **reply):
    numbers = itertools.count(1)
    service.handlers[path] = lambda request: request.reply(b"%d" % next(numbers), **reply)


def test_a_cached_answer_is_limited_and_stays_with_its_caller(start_shop, service):
    counting(service, "/prices")
    shop = start_shop([{"path": "/prices", "cacheSeconds": 600}])
    acme, other = (key_header(shop.issue_key(name, "pro")) for name in ("acme", "other"))

    def answer(headers, path="/prices", **where):
        return shop.get(path, headers, **where).text

    assert [answer(acme), answer(acme), answer(other), answer(acme)] == ["1", "1", "2", "1"]
    assert answer(acme, "/prices?page=2") == "3"
    assert answer({**acme, "Cookie": "user=b"}) == "4"
    assert answer({**acme, "Authorization": "Basic Yjpi"}) == "5"
    assert [answer({}), answer({}, source="127.0.0.2"), answer({})] == ["6", "7", "6"]
    assert shop.request("POST", "/prices", acme, b"").text == "8"
    assert statuses(shop, 4, path="/prices", headers=acme) == [200] * 3 + [429]


def test_a_cached_answer_runs_out(start_shop, service):
    counting(service, "/prices", headers={"Cache-Control": "max-age=3600"})
    shop = start_shop([{"path": "/prices", "cacheSeconds": 1, "exempt": True}])
    wait_until(lambda: shop.get("/prices").text == "2", "a fresh answer")


def test_errors_and_what_the_service_forbids_are_not_cached(start_shop, service):
    counting(service, "/error", status=500)
    counting(service, "/secret", headers={"Cache-Control": "no-store"})
    counting(service, "/session", headers={"Set-Cookie": "id=1"})
    shop = start_shop([{"path": "/**", "cacheSeconds": 600, "exempt": True}])
    for path in service.handlers:
        assert [shop.get(path).text for _ in range(2)] == ["1", "2"], path
    counting(service, "/events")
    assert [shop.get("/events", {"Accept": "text/event-stream"}).text for _ in "ab"] == ["1", "2"]
