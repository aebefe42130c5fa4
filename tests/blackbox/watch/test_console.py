"""The console in headless Chromium."""

import pytest

from harness.browser import Page
from harness.system import free_port, wait_until

MARKUP = "<b>bold"


class Console(Page):
    def sign_in(self, gateway, token=None):
        self.browser.get(f"http://127.0.0.1:{gateway.admin_port}/status")
        self.type("#token", (token or gateway.token) + "\n")

    def wait_in(self, selector, text):
        wait_until(lambda: text in " ".join(self.texts(selector)), f"{selector} shows {text}", 60)

    def press(self, label):
        """In the dialog, if one is open."""
        wait_until(lambda: self.browser.execute_script("""
            const button = [...(document.querySelector("dialog") ?? document)
                .querySelectorAll("button, a")].find((it) => it.innerText === arguments[0]);
            button?.click();
            return Boolean(button)""", label), f"a button {label}", timeout=60)

    def confirm(self, label):
        self.act("dialog", lambda dialog: dialog)
        self.press(label)
        wait_until(lambda: not self.all("dialog"), "the dialog closes", timeout=60)

    def look_up(self, text):
        self.type("#caller", text + "\n")


@pytest.fixture
def page(browser):
    return Console(browser)


def test_support_finds_why_a_customer_is_refused_and_mends_it(start_gateway, service, page):
    hourly = {"quota": 1, "window": "1h"}
    gateway = start_gateway(plans={"free": {"rate": "1000/s"}, "pro": {"rate": "1000/s"},
                                   "trial": [{"rate": "1000/s"}, {**hourly, "shadow": True}]})
    gateway.register("shop", service.uri, ["/a", {"path": "/search", "limit": hourly}])
    name = MARKUP + " & co/+"
    key = gateway.issue_key(name, "trial")

    def status(path, text=key["key"]):
        return gateway.get(path, {"X-API-Key": text}).status

    assert [status(path) for path in ("/a", "/a", "/search", "/search")] == [200, 200, 200, 429]
    page.sign_in(gateway, "wrong-tökeñ-ł")
    page.wait_for("That is not an admin token")
    page.type("#token", f" {gateway.token} \n")
    page.press("Consumers")
    page.wait_in("#busiest", "refused")
    page.type("#start", "<b")
    page.wait_in("#all", name)
    page.assert_fits_a_phone()

    page.look_up(key["key"])
    page.wait_in(".verdict.bad", 'of the route "/search" is used up')
    page.wait_in("#refusals", "Over the limit of route /search.")
    page.wait_in("#limits", "not enforced 0 of 1 left")
    wait_until(lambda: page.texts("#usage .u-value")[1:] == ["3", "3", "0"], "its usage", 60)
    assert "route.shop" not in page.text() and not page.all("h2 b, dd b, p b")
    page.assert_fits_a_phone()

    page.look_up(key["id"])
    page.wait_for(f"Consumer {name}")
    page.browser.refresh()
    page.press("Reset limits")
    page.confirm("Reset")
    wait_until(lambda: status("/search") == 200, "the route's limit is whole")
    page.press("Change plan")
    page.type("dialog select", "pro")
    page.confirm("Change")
    page.press("Private limits")
    page.type("dialog textarea", "quota=many window=day")
    page.press("Save")
    page.wait_in("dialog [role=alert]", "quota")
    page.all("dialog textarea")[0].clear()
    page.type("dialog textarea", "quota=777 window=day\nrate=5/s burst=9")
    page.confirm("Save")
    page.wait_in("#limits", "of 777 left")
    page.press("Add credits")
    page.type("dialog [name=amount]", "1500")
    page.confirm("Add credits")
    page.wait_in("#summary", "1,500 credits")
    assert gateway.operate("GET", "/internal/consumer").json()["consumers"][0]["plan"] == "pro"

    page.press("Revoke")
    page.confirm("Cancel")
    assert gateway.operate("GET", f"/internal/key/{key['id']}").json()["status"] == "active"
    page.press("Revoke")
    page.confirm("Revoke")
    wait_until(lambda: status("/a") == 401, "the key is revoked")
    page.press("Issue a key")
    page.press("Issue")
    issued = page.act(".secret", lambda element: element.text)
    page.confirm("Done")
    assert status("/a", issued) == 200
    page.look_up("127.0.0.1")
    page.wait_in("#refusals", "unknown, revoked or expired")
    page.look_up("nobody")
    page.wait_for("No consumer has this name")

    urls = page.requested_urls()
    assert all(url.startswith((f"http://127.0.0.1:{gateway.admin_port}/", "data:")) for url in urls)
    seen = " ".join(urls) + gateway.log() + page.browser.page_source
    assert not [secret for secret in (gateway.token, key["key"], issued) if secret in seen]
    assert {entry["source"] for entry in page.browser.get_log("browser")} <= {"network"}
    page.click("#sign-out")
    assert not page.all("section") and not page.browser.get_cookies()
    assert page.browser.execute_script("return sessionStorage.length + localStorage.length") == 0


def test_problems_on_any_node_come_first_and_stay(start_gateway, redis_server, service, page):
    gateway, other = (start_gateway(redis=redis_server.url) for _ in range(2))
    dead = f"http://127.0.0.1:{free_port()}"
    gateway.register("alive", service.uri, "/a")
    gateway.register("dead", dead, "/dead")
    assert gateway.post("brief", service.uri, "/brief", ttlSeconds=1).status == 201
    other.wait_for_status("/dead", 502)
    assert other.get("/typo/1").status == 404
    page.sign_in(gateway)
    page.wait_in("#problems", f"502 The instance at {dead[7:]} could not be reached")
    page.wait_in("#problems", "GET /typo/1")
    page.wait_in("#problems", f"The instance at {service.uri} expired")
    page.wait_in("#services tbody tr:first-child", "dead\n")
    page.wait_in("#services tbody tr:first-child", "(100%)")
    page.wait_in("#nodes", f"127.0.0.1:{other.port}")
    page.assert_fits_a_phone()

    # The selected cell's own text would change, while the charts go on.
    page.browser.execute_script(
        "getSelection().selectAllChildren(document.querySelector('#services tbody'))")
    selected = page.browser.execute_script("return String(getSelection())")
    for _ in range(2):
        page.requested_urls()
        wait_until(lambda: other.get("/a") and any(
            "/internal/traffic" in url for url in page.requested_urls()), "a refresh", 60)
    wait_until(lambda: other.get("/a") and page.texts("#requests .u-value")[1] not in "0–",
               "the other node's traffic is drawn", 60)
    assert page.browser.execute_script("return String(getSelection())") == selected
    page.browser.execute_script("getSelection().empty()")
    wait_until(lambda: page.texts("#services tbody")[0].split() != selected.split(), "an update")

    page.press("alive")
    page.press("Drain")
    page.wait_for("alive will answer 503")
    page.confirm("Drain")
    other.wait_for_status("/a", 503)
    page.press("Restore")
    page.confirm("Restore")
    other.wait_for_status("/a", 200)
    page.wait_in("#problems", "No instance of the service takes requests")
    page.assert_fits_a_phone()
    page.browser.back()
    page.wait_in("#redis", "reachable")
    assert not page.browser.get_log("browser")

    redis_server.stop()
    page.wait_in("#redis", "unreachable")
    page.wait_in("#problems", "Redis: ")
    redis_server.start()
    wait_until(lambda: [row for row in page.texts("#problems tr")
                        if "ended" in row and "Redis: " in row], "it stays after its end", 60)
    gateway.stop()
    page.wait_for("The gateway does not answer")
    wait_until(lambda: page.all("#nodes.stale"), "the nodes are marked", timeout=60)
