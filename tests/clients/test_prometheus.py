"""The alerts and the dashboard in deploy/, against a Prometheus that scrapes two gateways."""

import json
import math
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness.gateway import run_gateway
from harness.origin import run_origin
from harness.prometheus import fetch, run_prometheus, wait_for

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
CONFIG, RULES, RULE_TESTS = (
    DEPLOY / "prometheus" / name for name in ("prometheus.yml", "alerts.yml", "alerts.test.yml")
)
ALERTS = {
    rule["alert"]: rule["expr"]
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
}
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in DASHBOARD["panels"]
    if panel["type"] != "row"
    for target in panel["targets"]
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: tmp_path_factory.mktemp(name) for name in ("busy", "full", "prometheus")}


@pytest.fixture(scope="module")
def gateways(folders, ca):
    with (
        run_gateway(folders["busy"], ca, {}) as busy,
        run_gateway(folders["full"], ca, {"limits.in_flight": 1}) as full,
    ):
        yield busy, full


@pytest.fixture(scope="module")
def prometheus(folders, gateways, ca):
    """The shipped config, with other targets and a quicker pace, after it saw some traffic."""
    config = yaml.safe_load(CONFIG.read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(CONFIG.parent / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [gateway.ops for gateway in gateways]}]
    busy, full = gateways

    with run_prometheus(folders["prometheus"], config) as running, run_origin(ca) as origin:
        running.wait_for_scrapes(len(gateways))
        make_mixed_calls(busy, origin)
        get_blocked(busy, folders["busy"] / "config.toml")
        overload(full, origin)
        running.wait_for_scrapes(len(gateways))
        yield running


def make_mixed_calls(gateway, origin):
    gateway.create_webhook("order", origin.url)
    gateway.create_webhook("nowhere", "https://shop.invalid/")
    assert gateway.call("order", call_id="once")["outcome"] == "ok"
    assert gateway.call("order", call_id="once")["replayed"]
    assert gateway.call("nowhere")["outcome"] == "unreachable"
    assert gateway.call("missing")["outcome"] == "unknown_tool"
    job = {"tool": "order", "call_id": "job", "background": True}
    gateway.request("POST", "/v1/calls", job, expect=202)
    wait_for("the job", lambda: gateway.request("GET", "/v1/calls/job")["state"] == "done")
    origin.status = 500
    assert gateway.call("order")["outcome"] == "http_error"
    origin.status = 200


def get_blocked(gateway, config):
    config.write_text(config.read_text() + 'egress.deny = ["127.0.0.1/32"]\n')
    os.kill(gateway.pid, signal.SIGHUP)
    wait_for("the new policy", lambda: gateway.call("order")["outcome"] == "blocked")


def overload(gateway, origin):
    gateway.create_webhook("slow", origin.url, delivery="idempotent")
    origin.silent = True
    origin.received.clear()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(gateway.call, "slow", call_id="held")
        wait_for("the call that takes the only place", lambda: origin.received)
        gateway.request("POST", "/v1/calls", {"tool": "slow"}, expect=503)
        gateway.request("POST", "/v1/calls/held/cancel", expect=202)
        assert held.result()["outcome"] == "cancelled"


def promtool(*arguments, stdin=""):
    done = subprocess.run(
        ["promtool", *arguments], input=stdin, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr


def selectors(expression):
    """Each series that `expression` names; `label=~"a|b"` gives one for `a` and one for `b`."""
    for selector in re.findall(r"\b(?:toolgate_\w+|process_\w+|up\b)(?:\{[^}]*\})?", expression):
        if choice := re.search(r'=~"([^"]*)"', selector):
            yield from (selector.replace(choice[1], one) for one in choice[1].split("|"))
        else:
            yield selector


@pytest.mark.usefixtures("prometheus")
def test_promtool_accepts_the_metrics(gateways):
    metrics = fetch(gateways[0].ops, "/metrics")
    assert "toolgate_api_requests_total{" in metrics
    promtool("check", "metrics", stdin=metrics)


def test_promtool_accepts_the_config_and_rules():
    promtool("check", "config", CONFIG)
    promtool("check", "rules", "--lint-fatal", RULES)


def test_every_alert_fires_in_a_unit_test():
    promtool("test", "rules", RULE_TESTS)
    expected = {
        sample["labels"]
        for case in yaml.safe_load(RULE_TESTS.read_text())["tests"]
        for check in case["promql_expr_test"]
        for sample in check["exp_samples"]
    }
    assert expected == {f'{{alertname="{name}"}}' for name in ALERTS}


def test_prometheus_evaluates_every_alert(prometheus):
    def health():
        groups = prometheus.api("rules")["groups"]
        return {rule["name"]: rule["health"] for group in groups for rule in group["rules"]}

    wait_for("the first evaluation", lambda: "unknown" not in health().values())
    assert health() == dict.fromkeys(ALERTS, "ok")


@pytest.mark.parametrize("alert", ALERTS)
def test_the_series_that_an_alert_names_exist(prometheus, alert):
    named = list(selectors(ALERTS[alert]))
    assert named
    assert [selector for selector in named if not prometheus.values(selector)] == []


@pytest.mark.parametrize("panel", QUERIES)
def test_a_dashboard_query_returns_data(prometheus, panel):
    query = QUERIES[panel].replace("$instance", ".*").replace("$__rate_interval", "10m")
    values = prometheus.values(query)
    assert values
    assert all(map(math.isfinite, values)), values


def test_the_dashboard_offers_each_replica(prometheus, gateways):
    (query,) = (v["query"] for v in DASHBOARD["templating"]["list"] if v["name"] == "instance")
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
    offered = prometheus.api(f"label/{label}/values", **{"match[]": selector})
    assert sorted(offered) == sorted(gateway.ops for gateway in gateways)
