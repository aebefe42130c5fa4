"""examples/clients/, in each language that the machine has."""

import shutil
import subprocess
import sys

import pytest

from harness.system import ROOT, Process, wait_until

CLIENTS = ROOT / "examples" / "clients"
TOOLS = {".py": sys.executable, ".mjs": "node", ".sh": "sh", ".java": "javac", ".go": "go"}
TOKEN = "registration-token"


def command_for(source, folder):
    tool = TOOLS[source.suffix]
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    if tool == "go":
        subprocess.run(["go", "build", "-o", folder / "register", source], check=True)
        return [folder / "register"]
    return ["java" if tool == "javac" else tool, source]


@pytest.mark.parametrize("source", sorted(filter(lambda path: path.is_file(), CLIENTS.iterdir())),
                         ids=lambda path: path.name)
def test_a_client_retries_renews_and_leaves(source, new_gateway, service, new_folder, cleanup):
    folder = new_folder()
    gateway = new_gateway(admin={"registrationToken": "not-the-client's-yet"})
    client = Process(command_for(source, folder), folder / "log", {
        "HEADGATE_ADMIN": f"http://127.0.0.1:{gateway.admin_port}", "SERVICE_URI": service.uri,
        "HEADGATE_REGISTRATION_TOKEN": TOKEN, "TTL_SECONDS": "3"})
    cleanup.callback(client.stop)
    wait_until(lambda: "headgate:" in client.output(), "a failed attempt", timeout=90)
    gateway.start()
    client.wait_for(lambda: "needs the registration token" in client.output(), "the refusal")
    assert gateway.reload_settings(admin={"registrationToken": TOKEN})
    gateway.wait_for_status("/products/1", 200)

    def shop(method="GET"):
        return gateway.admin(method, "/internal/service/shop", token=TOKEN)

    assert gateway.operate("DELETE", "/internal/service/shop").status == 204
    wait_until(lambda: shop().status == 200, "the next heartbeat")

    replica = {"name": "shop", "uri": f"http://localhost:{service.port}", "routes": "/products/**"}
    assert gateway.admin("POST", "/internal/service", replica, token=TOKEN).status == 201
    client.stop()
    assert [instance["uri"] for instance in shop().json()["instances"]] == [replica["uri"]]
