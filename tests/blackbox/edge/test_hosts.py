"""Routes by host name, and each host's documentation."""

import socket

from harness.docs import UNLIMITED, docs_status, serving, small_document
from harness.system import wait_until


def served_by(gateway, host, path="/"):
    reply = gateway.get(path, {"Host": host})
    return reply.json()["service"] if reply.status == 200 else reply.status


def test_a_name_beats_a_wildcard_which_beats_any(gateway, start_service):
    for name, hosts, routes in [("any", None, ["/**", "/a/b"]), ("wild", "*.shop.test", "/**"),
                                ("deep", "*.eu.shop.test", "/**"),
                                ("exact", ["API.shop.test.", "b.test"], "/a/**")]:
        gateway.register(name, start_service(name).uri, routes, hosts=hosts)
    for host, name in [("api.shop.test", "exact"), ("b.test", "exact"), ("x.shop.test", "wild"),
                       ("x.y.shop.test", "wild"), ("x.eu.shop.test", "deep"), ("shop.test", "any"),
                       ("xshop.test", "any"), ("[::1]:80", "any")]:
        assert served_by(gateway, host, "/a/b") == name, host
    assert (served_by(gateway, "api.shop.test"), served_by(gateway, "b.test")) == ("wild", "any")
    assert gateway.services()["exact"]["hosts"] == ["api.shop.test", "b.test"]

    taken = gateway.post("other", start_service().uri, "/a/**", hosts=["c.test", "b.test"])
    assert taken.status == 409 and "on b.test" in taken.json()["detail"]
    assert gateway.admin("DELETE", "/internal/service/exact").status == 204
    wait_until(lambda: served_by(gateway, "b.test", "/a/b") == "any")


def test_no_spelling_leads_to_laxer_terms(gateway, service):
    gateway.register("open", service.uri, "/**")
    gateway.register("paid", service.uri, [{"path": "/admin/**", "auth": "required"},
                                           {"path": "/p", "methods": "PUT", "auth": "required"}],
                     hosts="api.test")
    for host in ("api.test", "API.Test", "api.test:8443", "api.test.", "Api.test.:80", "api.test:"):
        assert served_by(gateway, host, "/admin") == 401, host
    for host in ("api.test..", "api.test.:8.0", "api%2etest", "a@api.test", "a:b@api.test",
                 "api.test,a", ".api.test", "api.test:80:80"):
        assert served_by(gateway, host, "/admin") == 400, host
    for path in ("/Admin", "/admin;x", "/admin%2Fx"):
        assert served_by(gateway, "api.test", path) == 400, path
    override = {"Host": "api.test", "X-HTTP-Method-Override": "PUT"}
    assert gateway.request("POST", "/p", override).status == 400
    with socket.create_connection(("127.0.0.1", gateway.port), 30) as link:
        link.sendall(b"GET http://other.test/admin HTTP/1.1\r\nHost: api.test\r\n\r\n")
        assert link.recv(12) == b"HTTP/1.1 400"
    assert service.requests == []


def test_what_is_no_host_name_is_refused(gateway, service):
    for hosts in ([], "", "*", "a.*.test", "a.test:80", "https://a.test", "a b", "a,b", "bü.test",
                  "a..b", "$host", "a\nroute /**", "a" * 254):
        reply = gateway.post("shop", service.uri, "/**", hosts=hosts)
        assert reply.status == 400 and reply.json()["detail"].startswith("hosts"), hosts


def test_a_version_that_forgets_the_hosts_publishes_nothing(gateway, start_service):
    gateway.register("shop", start_service("shop").uri, "/**", hosts="inner.test")
    gateway.register("shop", start_service("shop").uri, "/**")
    assert gateway.operate("PUT", "/internal/service/shop", {"routes": "/**"}).status == 200
    gateway.settle()
    assert (served_by(gateway, "inner.test"), served_by(gateway, "outer.test")) == ("shop", 404)


def test_the_documentation_of_a_host_shows_what_is_routed_there(start_gateway, start_service):
    gateway = start_gateway(docs=UNLIMITED)
    for name, hosts, routes, paths in [("any", None, "/**", ["/all", "/taken/a"]),
                                       ("wild", "*.shop.test", "/wild", ["/wild"]),
                                       ("admin", "admin.shop.test", "/taken/**", ["/taken/b"])]:
        service = start_service(name, {"/doc": serving(small_document(*paths))})
        gateway.register(name, service.uri, routes, hosts=hosts, openApiUrl="/doc")
        assert docs_status(gateway, name, "fresh")["operations"] == len(paths)

    def read(host, path):
        return gateway.get("/api/v1/" + path, {"Host": host})

    def shown(host):
        return (sorted(read(host, "docs").json()["paths"]),
                [each["name"] for each in read(host, "docs-ui/services.json").json()["services"]])

    assert shown("other.test") == (["/all", "/taken/a"], ["any"])
    assert shown("a.b.shop.test") == (["/all", "/taken/a", "/wild"], ["any", "wild"])
    assert shown("Admin.shop.test.:1") == (["/all", "/taken/b", "/wild"], ["admin", "any", "wild"])
    assert [read(host, "docs-ui/services/admin.json").status
            for host in ("admin.shop.test", "a.shop.test", "other.test")] == [200, 404, 404]
    assert read("admin.shop.test", "docs-ui").status == 200
    gateway.admin("DELETE", "/internal/service/admin")
    wait_until(lambda: shown("admin.shop.test") == shown("a.shop.test"))
