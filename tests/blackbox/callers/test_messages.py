"""A mistake is answered with its cause and its value."""

import json
import subprocess

import pytest

from harness.callers import status
from harness.client import request
from harness.gateway import HEADGATE
from harness.service import make_certificate


def run(*words):
    return subprocess.run([HEADGATE, *words], capture_output=True, text=True, timeout=60,
                          stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("words, message", [
    ("keys delete x", 'unknown command "delete"; there are issue, set, expire, revoke'),
    ("keys lsit", 'unknown command "lsit"; the nearest known is "list"'),
    ("key list", 'unknown command "key"; the nearest known is "keys"'),
    ("check --confg=x", 'unknown option "--confg"; the nearest known is "--config"'),
])
def test_an_unknown_word_is_named(words, message):
    done = run(*words.split())
    assert done.returncode == 2 and message in done.stderr


def test_an_import_names_spare_columns_and_unknown_plans(shop, cli, new_folder):
    file = new_folder() / "keys.csv"
    file.write_text("sep=;\nconsumer;plan;key;e-mail\nacme;pro;old-key-1;a@example.com\n"
                    "globex;PRO;old-key-2;\n", encoding="utf-16")
    output = cli(shop, "keys", "import", file, succeeds=False)
    assert 'Ignored columns: ["e-mail"]' in output
    assert 'no plan is named "PRO"; the nearest known is "pro"' in output
    assert status(shop, "old-key-1") == 200


def test_plain_http_to_the_tls_port(start_gateway, new_folder):
    certificate, key = make_certificate(new_folder(), "localhost")
    gateway = start_gateway(tls={"certificate": certificate, "key": key})
    reply = request(gateway.port, "GET", "/")
    assert reply.status == 400
    assert f"Plain HTTP was sent to port {gateway.port}" in reply.json()["detail"]


def test_check_loads_certificates_with_their_keys(new_folder):
    folder = new_folder()
    certificate, key = make_certificate(folder, "localhost")
    _, other = make_certificate(new_folder(), "localhost")
    encrypted, other_kind = folder / "locked.pem", folder / "ed25519.pem"
    for words in (["pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", encrypted],
                  ["genpkey", "-algorithm", "ed25519", "-out", other_kind]):
        subprocess.run(["openssl", *words], check=True)

    def check(**settings):
        (folder / "h.yaml").write_text(json.dumps(settings, default=str))
        return run("check", "--config", folder / "h.yaml")

    redis = {"url": "rediss://localhost", "certFile": certificate}
    assert check(tls={"certificate": certificate, "key": key},
                 redis={**redis, "keyFile": key}).returncode == 0
    for wrong, cause in [(other, "does not match"), (other_kind, "does not match"),
                         (encrypted, "is encrypted"), (certificate, "as a private key")]:
        done = check(tls={"certificate": certificate, "key": wrong})
        assert done.returncode == 1 and cause in done.stderr and str(wrong) in done.stderr
        done = check(redis={**redis, "keyFile": wrong})
        assert done.returncode == 1 and str(wrong) in done.stderr
    assert "tls.certificate: cannot use" in check(tls={"certificate": key, "key": key}).stderr
    assert "proxy.caFile: cannot use" in check(proxy={"caFile": key}).stderr
