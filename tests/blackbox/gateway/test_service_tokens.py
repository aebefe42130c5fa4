"""Which token may change which service."""

import subprocess

import pytest

from harness.gateway import HEADGATE

SHARED, SHOP, MAIL = "a-token-for-all-services", "a-token-for-the-shop", "a-token-for-the-mail"


@pytest.fixture
def gateway(start_gateway, new_folder):
    file = new_folder() / "mail.token"
    file.write_text(MAIL + "\n")
    return start_gateway(admin={"registrationToken": SHARED, "registrationNetworks": "127.0.0.8",
                                "serviceTokens": {"shop": SHOP, "mail": {"tokenFile": file}}})


def register(gateway, name, uri, auth="required", **how):
    body = {"name": name, "uri": uri, "routes": [{"path": f"/{name}", "auth": auth}]}
    return gateway.admin("POST", "/internal/service", body, **how).status


def changes(gateway, name, uri, **how):
    path = f"/internal/service/{name}"
    return [gateway.admin(method, path + rest, body, **how).status for method, rest, body in [
        ("PUT", "", {"routes": f"/{name}"}), ("PATCH", f"?uri={uri}", {"weight": 0}),
        ("DELETE", "/override", None), ("DELETE", "", None)]]


@pytest.mark.parametrize("how", [{"token": SHARED}, {"source": "127.0.0.8"}])
def test_what_services_share_only_lets_instances_come_and_go(gateway, service, how):
    assert register(gateway, "depot", service.uri, **how) == 201
    assert changes(gateway, "depot", service.uri, **how) == [403] * 4
    gateway.wait_for_status("/depot", 401)
    assert gateway.admin("DELETE", f"/internal/service/depot?uri={service.uri}",
                         **how).status == 204
    assert register(gateway, "depot", service.uri, **how) == 201
    assert changes(gateway, "depot", service.uri, token=gateway.token) == [200, 200, 204, 204]


def test_a_bound_name_belongs_to_its_token(gateway, service):
    assert register(gateway, "shop", service.uri, token=SHOP) == 201
    for how in ({"token": SHARED}, {"token": MAIL}, {"source": "127.0.0.8"}):
        assert register(gateway, "shop", service.uri, "optional", **how) == 403
        assert changes(gateway, "shop", service.uri, **how) == [403] * 4
        assert gateway.admin("DELETE", f"/internal/service/shop?uri={service.uri}",
                             **how).status == 403
        assert gateway.admin("GET", "/internal/service/shop", **how).status == 200
    gateway.wait_for_status("/shop", 401)
    assert register(gateway, "depot", service.uri, token=SHOP) == 403
    assert gateway.admin("GET", "/internal/key", token=SHOP).status == 401
    assert changes(gateway, "shop", service.uri, token=SHOP) == [200, 200, 204, 204]


def test_a_token_for_two_services_acts_as_the_one_that_it_changes(start_gateway, service):
    gateway = start_gateway(admin={"serviceTokens": {"mail": SHOP, "shop": SHOP}})
    assert [register(gateway, name, service.uri, token=SHOP)
            for name in ("mail", "shop", "depot")] == [201, 201, 403]
    assert register(gateway, "depot", service.uri, headers={"Authorization": "Bearer "}) == 401
    events = gateway.operate("GET", "/internal/audit").json()["events"]
    assert [event["actor"] for event in events] == ["service:shop", "service:mail"]


@pytest.mark.parametrize("tokens, cause", [
    ({"shop": "short"}, "at least 16"), ({"shop": None}, "at least 16"),
    ({"shop": SHARED}, "must differ"), ({"a shop": SHOP}, "letters")])
def test_a_wrong_binding_is_refused(new_gateway, tokens, cause):
    gateway = new_gateway(admin={"registrationToken": SHARED, "serviceTokens": tokens})
    done = subprocess.run([HEADGATE, "check", "--config", gateway.settings_file],
                          capture_output=True, text=True)
    assert done.returncode == 1 and "admin.serviceTokens" in done.stderr and cause in done.stderr
