"""monitoring/, with promtool and a real Prometheus that scrapes a gateway."""

import json
import math
import re
import subprocess
from urllib.parse import urlencode

import yaml

from harness.client import request
from harness.docs import docs_status
from harness.system import ROOT, Process, free_port, wait_until

MONITORING = ROOT / "monitoring"
DASHBOARD = json.loads((MONITORING / "dashboard.json").read_text())
RULES = [rule for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
         for rule in group["rules"]]

# What Grafana puts in.
VARIABLES = {"$job": "headgate", "$instance": ".*", "$__rate_interval": "1m"}


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus:
    """On the example's config, with another target and a quicker pace."""

    def __init__(self, folder, gateway):
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
        [job] = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{gateway.admin_port}"]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        self.port = free_port()
        self.process = Process(
            ["prometheus", f"--config.file={folder}/prometheus.yml",
             f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{self.port}"],
            folder / "log")

    def ask(self, path, parameters):
        reply = request(self.port, "GET", f"/api/v1/{path}?{urlencode(parameters)}")
        assert reply.status == 200, reply.text
        return reply.json()["data"]

    def values(self, query):
        found = self.ask("query", {"query": filled(query)})["result"]
        return [value for each in found if not math.isnan(value := float(each["value"][1]))]


def filled(query):
    return re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], query)


def test_every_alert_has_a_passing_test_and_advice():
    promtool("check", "config", MONITORING / "prometheus.yml")
    promtool("test", "rules", MONITORING / "alerts.test.yml")
    tests = yaml.safe_load((MONITORING / "alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"]
             if case.get("exp_alerts")}
    advised = set(re.findall(r"`(Headgate\w+)`", (ROOT / "docs" / "monitoring.md").read_text()))
    assert fired == advised == {rule["alert"] for rule in RULES}


def test_prometheus_has_data_for_every_query(start_gateway, redis_server, service, new_folder,
                                             cleanup):
    gateway = start_gateway(redis=redis_server.url,
                            jwt={"name": "web", "issuer": service.uri, "audience": "api"})
    service.handlers["/doc"] = lambda request: request.reply(status=500)
    gateway.register("shop", service.uri, "/**", openApiUrl="/doc", adaptive=True)
    docs_status(gateway, "shop", "failed")
    prometheus = Prometheus(new_folder(), gateway)
    cleanup.callback(prometheus.process.stop)
    wait_until(lambda: request(prometheus.port, "GET", "/-/ready").status == 200, "Prometheus", 60)

    def has_rates():
        assert gateway.get("/a").status == 200
        return any(prometheus.values("rate(gateway_request_latency_seconds_count[1m])"))

    wait_until(has_rates, "two scrapes", timeout=60)
    exposition = gateway.admin("GET", "/metrics").text
    promtool("check", "metrics", input=exposition)

    queries = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    wait_until(lambda: all(map(prometheus.values, queries)) or print(
        "no data:", [query for query in queries if not prometheus.values(query)]), "every query")
    named = re.findall(r"gateway_\w+", " ".join(queries + [rule["expr"] for rule in RULES]))
    assert set(named) <= set(re.findall(r"^gateway_\w+", exposition, re.MULTILINE))
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert prometheus.ask(f"label/{label}/values", {"match[]": filled(series)})

    redis_server.stop()
    wait_until(lambda: prometheus.values('ALERTS{alertname="HeadgateRedisUnreachable"}'),
               "the alert is pending", timeout=60)
    groups = prometheus.ask("rules", {})["groups"]
    assert not [rule for group in groups for rule in group["rules"] if rule["health"] == "err"]
