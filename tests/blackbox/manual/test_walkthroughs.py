"""A page's `sh` blocks that talk to a gateway run in order, in one shell, on free ports.

They run against the page's own nginx.conf if one with `load_module` comes before them, and
otherwise against what `make run` serves. Every reply must be a 2xx, or have a status that the
block's section mentions. A block that installs, builds or starts something is not run here.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from harness.gateway import HEADGATE, Gateway
from harness.manual import PAGES, StandIns, blocks_of
from harness.nginx_log import assert_no_alerts
from harness.system import ROOT, Process, is_listening

TALKS = re.compile(r"\bcurl |\bheadgate [a-z]")
SETS_UP = re.compile(
    r"(^|[;&|(] *)(make|cmake|sudo|apt|apt-get|git|docker|kubectl|k3d|systemctl|psql)\b"
    r"|headgate serve",
    re.MULTILINE)

# No other program is on the shell's PATH.
TOOLS = ["cat", "cut", "date", "grep", "head", "jq", "sed", "seq", "sleep", "sort", "tail", "tr",
         "uniq", "wc"]

# Keeps each reply's header, and lets a change take effect as a reader's pause would.
CURL = """#!/bin/sh
{curl} -q --noproxy '*' --max-time 30 --dump-header header "$@" || exit
cat header >>"headers-$BLOCK"
{curl} -q --noproxy '*' -s -o /dev/null http://127.0.0.1:{admin_port}/readyz
"""


def is_step(block):
    return block.language == "sh" and TALKS.search(block.text) and not SETS_UP.search(block.text)


def own_nginx(blocks):
    before = blocks[:blocks.index(next(filter(is_step, blocks)))]
    return next((block for block in before if "load_module" in block.text), None)


def start_demo_service(stand_ins, port, admin, cleanup):
    service = Process([sys.executable, ROOT / "examples" / "demo_service.py", "--port",
                       stand_ins.port(port), "--admin", admin], stand_ins.folder / f"{port}.log")
    cleanup.callback(service.stop)
    service.wait_for(lambda: is_listening(stand_ins.port(port)), "the demo service listens")


def start_nginx(stand_ins, block, cleanup):
    nginx = Process(stand_ins.nginx_command(block.text), stand_ins.folder / "nginx.log")
    cleanup.callback(lambda: assert_no_alerts(nginx.output(), []))
    cleanup.callback(nginx.stop)
    nginx.wait_for(lambda: is_listening(stand_ins.port(8085)), "nginx listens")


def start_demo(stand_ins, cleanup):
    settings = yaml.safe_load((ROOT / "examples" / "plans.yaml").read_text())
    del settings["listen"], settings["admin"]
    gateway = Gateway(stand_ins.folder, stand_ins.folder / "build" / "demo-state", **settings)
    cleanup.callback(gateway.close)
    stand_ins.ports.update({8085: gateway.start().port, 7777: gateway.admin_port})
    start_demo_service(stand_ins, 7776, f"http://127.0.0.1:{gateway.admin_port}", cleanup)
    gateway.wait_for_status("/api/resource", 200)


def furnish(stand_ins):
    """Makes the folder look like a checkout after `make run`. Returns the shell's environment."""
    folder = stand_ins.folder
    programs = folder / "build"
    programs.mkdir(exist_ok=True)
    (folder / "examples").symlink_to(ROOT / "examples")
    (programs / "headgate").symlink_to(HEADGATE)
    for tool in TOOLS:
        (programs / tool).symlink_to(shutil.which(tool))
    (programs / "curl").write_text(
        CURL.format(curl=shutil.which("curl"), admin_port=stand_ins.port(7777)))
    (programs / "curl").chmod(0o755)
    return {"PATH": str(programs), "HOME": str(folder), "LANG": os.environ.get("LANG", "C"),
            "STATE_DIRECTORY": str(programs / "demo-state")}


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_step, blocks_of(page)))],
                         ids=lambda page: page.name)
def test_the_commands_work_as_printed(page, new_folder, cleanup):
    blocks = blocks_of(page)
    steps = list(filter(is_step, blocks))
    stand_ins = StandIns(new_folder())
    start_demo_service(stand_ins, 3000, "", cleanup)
    if config := own_nginx(blocks):
        start_nginx(stand_ins, config, cleanup)
    else:
        start_demo(stand_ins, cleanup)

    script = "".join(f"export BLOCK={number}\n{stand_ins.with_ports(step.text)}"
                     for number, step in enumerate(steps))
    hosts = set(re.findall(r"https?://([^/\s\"']+)", script))
    assert all(re.fullmatch(r"(127\.0\.0\.1|localhost):\d+", host) for host in hosts), hosts
    done = subprocess.run([shutil.which("bash"), "-euxc", script], cwd=stand_ins.folder,
                          env=furnish(stand_ins), capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr

    for number, step in enumerate(steps):
        if "curl " in step.text:
            headers = (stand_ins.folder / f"headers-{number}").read_text()
            statuses = set(re.findall(r"^HTTP/\S+ (\d+)", headers, re.MULTILINE))
            unmentioned = {status for status in statuses
                           if status >= "300" and status not in step.section}
            assert statuses and not unmentioned, f"{step.place}\n{done.stdout}"
