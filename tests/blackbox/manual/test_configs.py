"""Every block of the manual is one that its reader, nginx, headgate or a shell, takes."""

import json
import os
import re
import subprocess

import pytest
import yaml

from harness.gateway import HEADGATE
from harness.manual import PAGES, StandIns, blocks_in, blocks_of


def each_block(*languages):
    return pytest.mark.parametrize("block", blocks_in(*languages), ids=lambda block: block.place)


def assert_runs(command, env=None, **options):
    done = subprocess.run(command, capture_output=True, text=True,
                          env={**os.environ, **(env or {})}, **options)
    assert done.returncode == 0 and "[warn]" not in done.stderr, done.stdout + done.stderr


def test_no_block_escapes_by_its_language():
    languages = {block.language for page in PAGES for block in blocks_of(page)}
    assert {"nginx", "yaml", "sh"} <= languages <= {"nginx", "yaml", "sh", "json", "text", ""}


@each_block("nginx")
def test_nginx_takes_it(block, new_folder):
    assert_runs([*StandIns(new_folder()).nginx_command(block.text), "-t"])


@each_block("yaml")
def test_headgate_takes_it(block, new_folder):
    if "apiVersion" in yaml.safe_load(block.text):
        pytest.skip("a Kubernetes manifest")
    folder = new_folder()
    (folder / "headgate.yaml").write_text(StandIns(folder).with_files(block.text))
    required = {name: f"stand-in-for-{name}" for name in re.findall(r"\$\{(\w+)\}", block.text)}
    assert_runs([HEADGATE, "check", "--config", folder / "headgate.yaml"], required)


@each_block("json")
def test_it_is_json(block):
    assert json.loads(block.text)


@each_block("sh")
def test_a_shell_can_read_it(block):
    assert_runs(["bash", "-n"], input=block.text)
