"""The service endpoints of one node."""

import json
from concurrent.futures import ThreadPoolExecutor

from harness.system import wait_until


def test_life_of_a_service(gateway, service):
    assert gateway.post("shop", service.uri, "/shop/**").status == 201
    assert gateway.post("shop", service.uri + "/", ["/shop/**"], ttlSeconds=0).status == 200
    gateway.settle()
    assert gateway.get("/shop/a?b=c").json()["target"] == "/shop/a?b=c"

    listed = gateway.services()["shop"]
    assert (listed["uri"], listed["routes"]) == (service.uri, ["/shop/**"])
    assert listed["ttlSeconds"] == 30
    assert 0 < listed["instances"][0]["secondsLeft"] <= 30
    assert gateway.admin("GET", "/internal/service/shop").json()["name"] == "shop"

    assert gateway.admin("DELETE", "/internal/service/shop?url=x").status == 400
    assert gateway.admin("DELETE", "/internal/service/shop").status == 204
    gateway.settle()
    assert gateway.get("/shop/a").status == 404
    assert gateway.services() == {}
    assert gateway.admin("DELETE", "/internal/service/shop").status == 404
    assert gateway.admin("PUT", "/internal/service/shop", {"routes": "/a"}).status == 404


def test_plain_client_with_a_chunked_body_and_localhost(gateway, service):
    uri = f"http://localhost:{service.port}"
    body = json.dumps({"name": "demo-service", "uri": uri, "routes": ["/api/**"],
                       "openApiUrl": uri + "/v3/api-docs", "ttlSeconds": 30}).encode()
    for status in (201, 200):
        reply = gateway.admin("POST", "/internal/service", iter([body[:9], body[9:]]),
                              {"Content-Type": "application/json"})
        assert (reply.status, reply.json()["name"]) == (status, "demo-service")
    gateway.settle()
    assert [gateway.request("POST", "/api/x", body="x").status for _ in range(4)] == [200] * 4
    assert "connect() failed" not in gateway.log()


def test_heartbeats_never_reload_and_a_burst_of_registrations_goes_live(gateway, service):
    gateway.register("shop", service.uri, ["/a", "/b"])
    before = gateway.reloads()
    with ThreadPoolExecutor(16) as pool:
        beats = pool.map(lambda i: gateway.post("shop", service.uri, ["/a", "/b"][::i % 2 or -1],
                                                ttlSeconds=3600).status, range(1000))
        assert set(beats) == {200}
        assert gateway.reloads() == before

        added = pool.map(lambda i: gateway.post(f"s{i}", service.uri, f"/s{i}").status, range(50))
        assert set(added) == {201}
    gateway.settle()
    assert all(gateway.get(f"/s{i}").status == 200 for i in range(50))


def test_expiry_takes_only_its_own_routes(gateway, service):
    gateway.register("stays", service.uri, "/stays")
    gateway.register("goes", service.uri, "/goes")
    assert gateway.get("/goes").status == 200
    gateway.post("goes", service.uri, "/goes", ttlSeconds=1)
    wait_until(lambda: gateway.get("/stays").status != 200 or gateway.get("/goes").status == 404)
    gateway.settle()
    assert (gateway.get("/stays").status, gateway.get("/goes").status) == (200, 404)
    assert list(gateway.services()) == ["stays"]
    assert gateway.metrics()["gateway_instances_expired_total"] == 1


def test_bad_registrations_are_named_and_block_nothing(gateway, service):
    good = {"name": "shop", "uri": service.uri, "routes": ["/a"]}
    for change, field in [
        ({"name": "a b"}, "name"),
        ({"uri": None}, "uri"),
        ({"uri": service.uri + "/base?a=b"}, "uri"),
        ({"uri": "http://no..such"}, "uri"),  # fails in the resolver, which asks no name server
        ({"uri": f"http://localhost:{gateway.admin_port}"}, "uri"),
        ({"uri": f"http://127.0.0.1:{gateway.port}"}, "uri"),
        ({"routes": []}, "routes"),
        ({"routes": [f"/{i}" for i in range(1001)]}, "routes"),
        ({"routes": ["/a", {"path": "/b", "cost": "2"}]}, "routes[1].cost"),
        ({"routes": [{"path": "/b", "cost": 10 ** 7}]}, "routes[0].cost"),
        ({"ttl": 5}, "ttl"),
    ]:
        reply = gateway.admin("POST", "/internal/service", {**good, **change})
        assert (reply.status, reply.json()["field"]) == (400, field), reply.text
        assert reply.headers["Content-Type"] == "application/problem+json"

    for body, headers, status in [
        (None, None, 400), ("{", None, 400), ("null", None, 400), (b"\xff", None, 400),
        ("[" * 100_000, None, 400), (" " * (1 << 20) + "{}", None, 413),
        (good, {"Content-Encoding": "gzip"}, 415),
    ]:
        assert gateway.admin("POST", "/internal/service", body, headers).json()["status"] == status
    assert gateway.admin("PATCH", "/internal/service").headers["Allow"] == "POST, GET"

    gateway.register(**good)
    assert gateway.get("/a").status == 200


def test_a_route_has_one_owner(start_gateway, service):
    gateway = start_gateway(services=[{"name": "fixed", "uri": service.uri, "routes": "/fixed"}])
    gateway.register("first", service.uri, [{"path": "/a/{id}", "methods": ["GET"]}])
    for routes, owner in [("/a/:other/", "first"), ("/fixed", "fixed")]:
        reply = gateway.post("second", service.uri, routes)
        assert reply.status == 409 and f'"{owner}"' in reply.json()["detail"]
    assert gateway.post("second", service.uri, [{"path": "/a/*", "methods": "PUT"}]).status == 201
    assert gateway.post("fixed", service.uri, "/other").status == 409
    assert gateway.admin("DELETE", "/internal/service/fixed").status == 409
    assert gateway.get("/fixed").status == 200


def test_a_heartbeat_does_not_undo_a_put(gateway, start_service):
    old, new = start_service("old"), start_service("new")
    gateway.register("shop", old.uri, "/old")
    put = {"name": "shop", "uri": new.uri, "routes": ["/new"]}
    assert gateway.admin("PUT", "/internal/service/shop", put).status == 200
    reloads = gateway.reloads()

    receipt = gateway.register("shop", old.uri, "/old").json()
    assert (receipt["overridden"], receipt["routesInForce"]) == (True, False)
    assert gateway.reloads() == reloads
    assert gateway.get("/old").status == 404
    assert {gateway.get("/new").json()["service"] for _ in range(6)} == {"new"}

    assert gateway.admin("DELETE", "/internal/service/shop/override").status == 204
    gateway.settle()
    assert (gateway.get("/old").status, gateway.get("/new").status) == (200, 404)


def test_a_web_page_cannot_use_the_admin_api(gateway, service):
    gateway.register("shop", service.uri, "/a")
    body = {"name": "page", "uri": service.uri, "routes": "/b"}
    for headers in [{"Origin": "http://page.test"}, {"Origin": "null"}, {"Host": "page.test"},
                    {"Sec-Fetch-Site": "cross-site"}, {"Content-Type": "text/plain"}]:
        assert gateway.admin("POST", "/internal/service", body, headers).status in (403, 415)
        assert gateway.admin("DELETE", "/internal/service/shop", None, headers).status in (403, 415)
    assert list(gateway.services()) == ["shop"]
    assert (gateway.state / "admin.token").stat().st_mode & 0o777 == 0o600
    assert gateway.admin("POST", "/internal/service", body, {"Origin": "http://page.test"},
                         token=gateway.token).status == 201


def test_registration_by_token_or_network(start_gateway):
    token = "a-token-for-services"
    gateway = start_gateway(admin={"registrationToken": token, "registrationNetworks": "127.0.0.8"})

    def status(**how):
        return gateway.admin("GET", "/internal/service", **how).status

    assert status() == status(token="a-token-for-nobody") == 401
    assert status(headers={"X-Headgate-Peer": "127.0.0.8", "X-Forwarded-For": "127.0.0.8"}) == 401
    assert status(token=token) == status(token=gateway.token) == status(source="127.0.0.8") == 200
    assert gateway.admin("GET", "/healthz").status == 200
