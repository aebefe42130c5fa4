"""A path in a service's uri."""

from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from harness.docs import UNLIMITED, serving, small_document, under_own_name, wait_for_paths
from harness.system import wait_until


def test_each_instance_receives_its_own_context_path(gateway, service):
    for path in ("/blue/", "/apps/green"):
        gateway.register("shop", service.uri + path, under_own_name("shop"))
    assert {gateway.get("/shop/a%20b?c=d").json()["target"] for _ in range(8)} == {
        "/blue/a%20b?c=d", "/apps/green/a%20b?c=d"}
    query = urlencode({"uri": service.uri + "/apps/green"})
    assert gateway.admin("DELETE", f"/internal/service/shop?{query}").status == 204
    gateway.settle()
    assert {gateway.get("/shop").json()["target"] for _ in range(4)} == {"/blue/"}
    assert gateway.get("/shop/%2e%2e/other").status == 400


def test_an_instance_with_a_context_path_is_checked_there_and_expires(gateway, service):
    gateway.register("shop", service.uri + "/app", "/**", ttlSeconds=4,
                     health={"path": "/healthz", "everySeconds": 1})
    wait_until(lambda: ("GET", "/app/healthz") in service.requests)
    wait_until(lambda: not gateway.services())


def test_only_a_plain_path_is_taken(gateway, service):
    for path in ("/a?b", "/a/../b", "/a//b", "/%2e", "/a%", "/a%0d", "/a b"):
        assert gateway.post("shop", service.uri + path, "/**").status == 400, path


@pytest.mark.parametrize("prefix", ["", "/shop", "/app"])
def test_the_context_path_is_taken_out_of_links(gateway, start_service, prefix):
    service = start_service(handlers={
        "/app/echo": lambda h: h.reply(headers=dict(parse_qsl(urlsplit(h.path).query)))})
    gateway.register("shop", service.uri + "/app",
                     [{"path": prefix + "/**", "stripPrefix": prefix.count("/")}])
    for name, sent, received in [
            ("Location", "/app/cart/?a=b", prefix + "/cart/?a=b"),
            ("Location", service.uri + "/app/cart", prefix + "/cart"),
            ("Location", "https://api.test/app/cart", f"https://api.test{prefix}/cart"),
            ("Location", "https://other.test/app/cart", "https://other.test/app/cart"),
            ("Location", "/app?a", (prefix or "/") + "?a"),
            ("Location", "/apple", prefix + "/apple"),
            ("Location", "/app//other.test", (prefix or "/.") + "//other.test"),
            ("Set-Cookie", "a=b; Path=/app", "a=b; Path=" + (prefix or "/")),
            ("Set-Cookie", "a=b; Path=/app/cart", f"a=b; Path={prefix}/cart")]:
        reply = gateway.get(f"{prefix}/echo?{urlencode({name: sent})}", {"Host": "api.test"})
        assert reply.headers[name] == received


@pytest.mark.parametrize("document", [
    small_document("/items", servers=[{"url": "/app"}]), small_document("/app/items"),
    small_document("/items")])
def test_the_documentation_has_the_callers_paths(start_gateway, start_service, document):
    gateway = start_gateway(docs=UNLIMITED)
    service = start_service(handlers={"/app/doc": serving(document)})
    gateway.register("shop", service.uri + "/app", under_own_name("shop"), openApiUrl="/doc")
    wait_for_paths(gateway, "/shop/items")
    assert gateway.get("/shop/items").json()["target"] == "/app/items"
