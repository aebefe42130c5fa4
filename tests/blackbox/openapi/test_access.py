import base64
import json
import subprocess

import pytest

from harness.docs import small_document
from harness.gateway import HEADGATE

GUARDED = ["/api/v1/docs", "/api/v1/docs-ui", "/api/v1/docs-ui/", "/api/v1/docs-ui/services.json",
           "/api/v1/docs-ui/services/s.json", "/api/v1/docs-ui/openapi.json.gz",
           "/api/v1/docs-ui/assets/../services/s.json"]


def statuses(gateway, headers=None, **where):
    return {gateway.get(path, headers, **where).status for path in GUARDED}


@pytest.fixture
def start_with_service(start_docs, add_documented):
    def start(settings=None, **docs):
        gateway = start_docs(settings, **docs)
        add_documented(gateway, "s", small_document("/api/x"), ["/api/**"])
        return gateway

    return start


def test_it_is_open_by_default_and_wins_over_routes(start_with_service):
    gateway = start_with_service()
    assert statuses(gateway) == {200}
    assert gateway.get("/api/v1/docs-ui").headers["Content-Type"] == "text/html; charset=utf-8"
    assert gateway.get("/api/v1/docs-ui/assets/").status in (403, 404)
    assert gateway.get("/api/v1/docs-ui/services/none.json").json()["status"] == 404
    assert gateway.request("POST", "/api/v1/docs").json()["status"] == 405
    assert gateway.get("/api/v1/docs2").json()["service"] == "s"


def test_off(start_docs, service):
    gateway = start_docs(access="off")
    gateway.register("s", service.uri, ["/**"], openApiUrl="/doc")
    assert statuses(gateway) == {404}
    assert not service.requests


def test_basic_authentication(start_with_service):
    def login(text):
        return {"Authorization": "Basic " + base64.b64encode(text.encode()).decode()}

    gateway = start_with_service(access="basic", users={"zoë": 'p:a"s$ s;'})
    assert statuses(gateway) == statuses(gateway, login("zoë:wrong")) == {401}
    assert statuses(gateway, login('zoë:p:a"s$ s;')) == {200}
    refusal = gateway.get("/api/v1/docs")
    assert refusal.headers.get_all("WWW-Authenticate") == ['Basic realm="API documentation"']
    assert "password" in refusal.json()["detail"]

    assert gateway.reload_settings(docs={"users": {"zoë": "new"}})
    assert statuses(gateway, login('zoë:p:a"s$ s;')) == {401}
    assert statuses(gateway, login("zoë:new")) == {200}


def test_a_valid_key(start_with_service):
    gateway = start_with_service(
        {"keys": {"header": "X-Token", "patterns": [{"match": "good_*", "plan": "free"}]},
         "plans": {"free": {"quota": 1, "window": "1h"}}}, access="key")
    assert statuses(gateway) == statuses(gateway, {"X-Token": "bad"}) == {401}
    assert statuses(gateway, {"X-Token": "good_1"}) == {200}
    assert gateway.get("/api/v1/docs-ui").headers.get_content_type() == "text/html"
    assert gateway.get("/api/x", {"X-Token": "good_1"}).status == 200


def test_listed_networks(start_with_service):
    gateway = start_with_service(access="networks", networks=["127.0.0.2/31", "fd00::/8"])
    assert statuses(gateway, source="127.0.0.3") == {200}
    assert statuses(gateway, {"X-Forwarded-For": "127.0.0.3"}) == {403}


def test_readers_have_a_limit_apart_from_their_plan(start_with_service):
    gateway = start_with_service({"plans": {"free": {"quota": 2, "window": "1h"}}},
                                 rate="1/h", burst=4)
    replies = [gateway.get(path) for path in ["/api/v1/docs", "/api/v1/docs-ui"] * 3]
    assert [reply.status for reply in replies] == [200] * 4 + [429] * 2
    assert "Retry-After" in replies[-1].headers
    assert gateway.get("/api/v1/docs", source="127.0.0.2").status == 200
    assert [gateway.get("/api/x").status for _ in range(3)] == [200, 200, 429]


@pytest.mark.parametrize("docs, cause", [
    ("{access: private}", "must be open, key, basic, networks or off"),
    ("{access: basic}", "needs a list in docs.users"),
    ("{users: {a: b}}", "only with access: basic"),
    ("{networks: [10.0.0.0/8]}", "only with access: networks"),
    ("{access: basic, users: {'a:b': c}}", "a user's name"),
    ("{allowHosts: ['http://specs']}", "a host alone"),
    ("{refresh: 30}", "docs.refresh"),
])
def test_bad_settings_are_refused_with_their_line(tmp_path, docs, cause):
    file = tmp_path / "headgate.yaml"
    file.write_text(f"# a comment\ndocs: {docs}\n")
    result = subprocess.run([HEADGATE, "check", "--config", file], capture_output=True, text=True)
    assert result.returncode == 1
    assert "headgate.yaml:2" in result.stderr and cause in result.stderr


@pytest.mark.parametrize("docs, shown", [({}, {"free"}), ({"plans": []}, set()),
                                         ({"plans": ["free", "gold"]}, {"free", "gold"})])
def test_plans_are_private_unless_listed(start_docs, add_documented, docs, shown):
    amounts = {"free": 911, "gold": 922, "acme-deal": 933}
    gateway = start_docs({"plans": {name: {"rate": f"{n}/s"} for name, n in amounts.items()}},
                         **docs)
    add_documented(gateway, "s", small_document("/x"))
    for path in ("/api/v1/docs", "/api/v1/docs-ui/services/s.json"):
        text = json.dumps(gateway.get(path).json())
        assert {name for name in amounts if name in text} == shown
        assert {name for name, amount in amounts.items() if str(amount) in text} == shown
