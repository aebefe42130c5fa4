"""Which service a path reaches, and how it arrives."""

from harness.system import free_port


def test_the_most_specific_route_wins(gateway, start_service):
    for name, routes in [("exact", "/api/users/me"), ("wide", "/api/**"),
                         ("one", "/api/users/{id}"),
                         ("writer", [{"path": "/api/orders", "methods": ["post"]}])]:
        gateway.post(name, start_service(name).uri, routes)
    gateway.settle()
    for method, path, name in [
        ("GET", "/api", "wide"), ("GET", "/api/users", "wide"), ("GET", "/api/users/7/x", "wide"),
        ("GET", "/api/users/7", "one"), ("GET", "/api/users/7/", "one"),
        ("GET", "/api/users/me/", "exact"), ("GET", "/api/users/%6de", "exact"),
        ("POST", "/api/orders", "writer"), ("GET", "/api/orders", "wide"),
    ]:
        assert gateway.request(method, path).json()["service"] == name, path
    for path in ["/apix", "/", "/metrics", "/internal/service", "/.headgate/http"]:
        reply = gateway.get(path)
        assert (reply.status, reply.json()["status"]) == (404, 404)
        assert reply.headers["Content-Type"] == "application/problem+json"


def test_the_service_acts_on_the_path_that_was_matched(gateway, service):
    odd = "/$host/\"'\u00e9"
    gateway.register("shop", service.uri, [
        "/open/**", {"path": "/open/admin/**", "auth": "required"}, odd,
        {"path": "/v1/shop/**", "stripPrefix": 2}])
    for sent, received in [
        ("/open/a%20b%2Fc;v=1?q=%2F..//", "/open/a%20b%2Fc;v=1?q=%2F..//"),
        ("//open///a//", "/open///a//"), ("/v1/shop", "/"), ("/v1/shop?a=b", "/?a=b"),
        ("/v1//%73hop/a%3Fb/?c", "/a%3Fb/?c"), ("/$host/%22'%C3%A9", "/$host/%22'%C3%A9"),
    ]:
        assert gateway.get(sent).json()["target"] == received
    assert gateway.get("/v1/shop/a").json()["headers"]["x-forwarded-prefix"] == "/v1/shop"

    served = len(service.requests)
    for path in ["/open/admin", "/open/%61dmin/", "/open//admin/x"]:
        reply = gateway.get(path)
        assert (reply.status, reply.json()["status"]) == (401, 401)
        assert len(reply.headers.get_all("WWW-Authenticate")) == 1
    for path in ["/open/x/../admin", "/open/%2e%2e/x", "/open/x/..;/admin", "/open/./x", "/../x",
                 "/open/x%2f..%2fadmin", "/open/admin;x", "/open/Admin", "/open/admin%2fx",
                 "/open/%00", "/open/%zz"]:
        assert gateway.get(path).json()["status"] == 400, path
    assert len(service.requests) == served


def test_routes_are_charged_their_cost(start_gateway, service):
    gateway = start_gateway(plans={"free": {"quota": 12, "window": "1h"}})
    gateway.register("shop", service.uri, ["/cheap", {"path": "/dear", "cost": 5},
                                           {"path": "/private", "auth": "required"}])
    assert [gateway.get(path).status for path in ("/nowhere", "/private")] == [404, 401]
    replies = [gateway.get(path) for path in ("/dear", "/dear/", "/dear", "/cheap")]
    assert [reply.status for reply in replies] == [200, 200, 429, 200]
    assert [reply.headers["X-RateLimit-Remaining"] for reply in replies] == ["7", "2", "2", "1"]
    assert replies[2].headers["Content-Type"] == "application/problem+json"


def test_replicas_share_traffic_and_leave_alone(gateway, start_service):
    a, b = start_service("a"), start_service("b")
    assert [gateway.register("shop", one.uri, "/**").status for one in (a, b)] == [201, 201]
    with gateway.connect() as client:
        names = [client.get("/").json()["service"] for _ in range(20)]
    assert names.count("a") == names.count("b") == 10
    assert len(a.connections) == len(b.connections) == 1

    assert gateway.admin("DELETE", f"/internal/service/shop?uri={a.uri}").status == 204
    gateway.settle()
    assert {gateway.get("/").json()["service"] for _ in range(6)} == {"b"}


def test_a_dead_replica_is_passed_over_and_no_post_is_replayed(start_gateway, start_service):
    def hang_up(handler):
        handler.read_body()
        handler.close_connection = True

    gateway = start_gateway(plans={"free": {"quota": 100, "window": "1h"}})
    a, b = (start_service(name, {"/crash": hang_up}) for name in "ab")
    gateway.post("shop", a.uri, "/**")
    gateway.register("shop", b.uri, "/**")

    for body in ("order", None):
        assert gateway.request("POST", "/crash", body=body).status == 502
    assert len(a.requests + b.requests) == 2

    a.stop()
    replies = [gateway.request(method, "/", body="x") for method in ("GET", "POST") * 5]
    assert {reply.json()["service"] for reply in replies} == {"b"}
    assert replies[-1].headers["X-RateLimit-Remaining"] == str(100 - 10)  # a 502 takes nothing


def test_a_service_that_registers_before_it_listens_serves_at_once(gateway, start_service):
    ports = [free_port(), free_port()]
    for port in ports:
        gateway.register("shop", f"http://localhost:{port}", "/**")
    assert {gateway.get("/").json()["status"] for _ in range(4)} == {502}
    start_service(port=ports[1])
    assert {gateway.get("/").status for _ in range(4)} == {200}


def test_a_rolling_deploy_settles_on_the_newest_routes(gateway, start_service):
    old, new = start_service("old"), start_service("new")
    gateway.register("shop", old.uri, "/v1")
    gateway.register("shop", new.uri, ["/v1", "/v2"])
    reloads = gateway.reloads()
    for _ in range(3):
        assert gateway.register("shop", new.uri, ["/v1", "/v2"]).json()["routesInForce"]
        assert not gateway.register("shop", old.uri, "/v1").json()["routesInForce"]
    assert gateway.reloads() == reloads
    assert gateway.get("/v2").status == 200

    gateway.admin("DELETE", f"/internal/service/shop?uri={new.uri}")
    gateway.settle()
    assert (gateway.get("/v1").status, gateway.get("/v2").status) == (200, 404)
