import contextlib
import subprocess
import sys

import pytest

from harness.client import request
from harness.container import Container
from harness.system import ROOT, Process, free_port, wait_until


@pytest.fixture
def new_container(cleanup, new_folder):
    def make(*arguments, **options):
        container = Container(new_folder(), *arguments, **options)
        cleanup.callback(container.close)
        return container

    return make


@pytest.fixture
def secrets():
    lines = subprocess.check_output(ROOT / "scripts/new-secrets", text=True).split()
    return dict(line.split("=") for line in lines)


@pytest.fixture
def assert_serves():
    """Checks that a gateway with a registered demo service has its route and its documentation."""
    def check(port):
        def get(path):
            return request(port, "GET", path)

        def is_documented():
            with contextlib.suppress(KeyError):
                return get("/api/v1/docs").json()["paths"]["/api/resource"]

        wait_until(is_documented, "the demo service is documented")
        wait_until(lambda: get("/api/resource").status == 200, "the route is live")
        # Asking for the document may have used up the limit of the docs.
        wait_until(lambda: "swagger-ui-bundle.js" in get("/api/v1/docs-ui").text, "the docs page")

    return check


@pytest.fixture
def assert_installation_serves(start_gateway, cleanup, new_folder, assert_serves):
    """Starts the given `headgate` and the demo service, and returns the gateway."""
    def check(program):
        gateway = start_gateway(command=("env", "--chdir=/", program))
        demo = Process([sys.executable, ROOT / "examples/demo_service.py", "--port", free_port(),
                        "--admin", f"http://127.0.0.1:{gateway.admin_port}"], new_folder() / "log")
        cleanup.callback(demo.stop)
        assert_serves(gateway.port)
        return gateway

    return check
