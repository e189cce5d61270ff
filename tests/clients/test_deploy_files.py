"""The Dockerfile, the Compose file and the Kubernetes example agree with the binary."""

import base64
import json
import re
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from harness.gateway import find_binary

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
# The drain, then the last writes to the store.
STOPPING_SECS = 35 + 5

IMAGE_ENV = dict(re.findall(r"^ENV (\w+)=(\S+)$", (ROOT / "Dockerfile").read_text(), re.M))
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
REPLICAS = {name: service for name, service in SERVICES.items() if "build" in service}
POD = yaml.safe_load((DEPLOY / "kubernetes/sidecar.yaml").read_text())["spec"]["template"]["spec"]
(SIDECAR,) = POD["initContainers"]

# What the operator supplies, by the variable that it ends up in.
SUPPLIED = {
    "TOOL_SECRET_KEY": base64.b64encode(secrets.token_bytes(32)).decode(),
    "TOOL_SECRET_KEY_PREVIOUS": "",
    "TOOLGATE_ADMIN_KEY": secrets.token_hex(16),
    "POSTGRES_PASSWORD": secrets.token_hex(16),
    "TOOLGATE__STORE__URL": "postgres://toolgate@127.0.0.1/toolgate",
}


def replica_env(name):
    return IMAGE_ENV | {
        variable: re.sub(r"\$\{(\w+)[^}]*\}", lambda used: SUPPLIED[used[1]], value)
        for variable, value in REPLICAS[name]["environment"].items()
    }


def sidecar_env():
    return IMAGE_ENV | {
        entry["name"]: entry.get("value") or SUPPLIED[entry["name"]] for entry in SIDECAR["env"]
    }


def port(env, setting):
    return int(env[f"TOOLGATE__SERVER__{setting}"].rpartition(":")[2])


def secs_to_stop(env):
    return float(env.get("TOOLGATE__SERVER__DRAIN_DELAY_SECS", 0)) + STOPPING_SECS


def check_config(env):
    command = [find_binary(), "check-config"]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    "env",
    [IMAGE_ENV, sidecar_env(), *map(replica_env, REPLICAS)],
    ids=["image", "sidecar", *REPLICAS],
)
def test_check_config_accepts_the_variables(env):
    assert "TOOLGATE__SERVER__LISTEN" in env
    checked = check_config(env)
    assert checked.returncode == 0, checked.stderr


def test_check_config_would_notice_a_misspelt_variable():
    assert check_config(IMAGE_ENV | {"TOOLGATE__SERVER__LISTN": "127.0.0.1:1"}).returncode == 2


def test_grace_periods_outlast_the_drain():
    assert POD["terminationGracePeriodSeconds"] > secs_to_stop(sidecar_env())
    for name, replica in REPLICAS.items():
        assert int(replica["stop_grace_period"].removesuffix("s")) > secs_to_stop(replica_env(name))


def test_prometheus_scrapes_each_replica():
    (job,) = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    targets = [f"{name}:{port(replica_env(name), 'OPS_LISTEN')}" for name in REPLICAS]
    assert job["static_configs"] == [{"targets": targets}]


def test_compose_publishes_only_on_loopback_and_mounts_files_that_exist():
    ports = [each for service in SERVICES.values() for each in service.get("ports", [])]
    assert {each.split(":")[0] for each in ports} == {"127.0.0.1"}
    volumes = [each for service in SERVICES.values() for each in service.get("volumes", [])]
    mounted = [DEPLOY / each.split(":")[0] for each in volumes if each.startswith(".")]
    assert {path.exists() for path in mounted} == {True}


def test_the_sidecar_keeps_its_api_on_loopback_and_is_probed_on_the_ops_port():
    env = sidecar_env()
    assert env["TOOLGATE__SERVER__LISTEN"].startswith("127.0.0.1:")
    assert env["TOOLGATE__SERVER__OPS_LISTEN"].startswith("0.0.0.0:")
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert SIDECAR[probe]["httpGet"]["port"] == port(env, "OPS_LISTEN")


def test_cargo_can_read_the_workspace_from_the_build_context(tmp_path):
    patterns = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.M)
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        target = tmp_path / path.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if path.is_dir() else shutil.copy)(path, target)
    command = ["cargo", "metadata", "--no-deps", "--offline", "--format-version=1"]
    packages = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=60))["packages"]
    sources = [Path(target["src_path"]) for package in packages for target in package["targets"]]
    assert {source.is_file() for source in sources} == {True}
    assets = (ROOT / "src/api/console/assets.rs").read_text()
    quoted = re.findall(r'"((?:docs|examples)/[^"]+)"', assets)
    assert {(tmp_path / name).is_file() for name in quoted} == {True}
