"""The deployment files, checked by the tools that read them."""

import json
import os
import re
import subprocess
import tomllib
from dataclasses import fields
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from nearwise_server.settings import Settings
from tests.store.programs import program

DEPLOY = Path(__file__).parents[2] / "deploy"
DOCKER_PLUGINS = ("/usr/libexec/docker/cli-plugins", Path.home() / ".docker/cli-plugins")


def output(*command, **environment):
    result = subprocess.run(
        command, cwd=DEPLOY, env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_prometheus_accepts_its_configuration():
    output(program("promtool"), "check", "config", "prometheus/prometheus.yml")


def test_each_alert_fires_when_it_should():
    output(program("promtool"), "test", "rules", "prometheus/alerts_test.yml")
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/alerts.yml").read_text())
    tested = re.findall(r"alertname: (\w+)", (DEPLOY / "prometheus/alerts_test.yml").read_text())
    assert tested == alerts


def test_compose_publishes_only_to_loopback_and_mounts_what_exists():
    compose = program("docker-compose", *DOCKER_PLUGINS)
    secrets = {"NEARWISE_TOKENS": "write:token", "GRAFANA_PASSWORD": "password"}
    services = json.loads(output(compose, "config", "--format=json", **secrets))["services"]
    assert sorted(services) == ["grafana", "nearwise", "prometheus"]
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or Path(volume["source"]).is_dir()


@pytest.mark.parametrize("variant", ["base", "tls"])
def test_kubernetes_manifests_build(variant):
    built = output(program("kubectl"), "kustomize", f"kubernetes/{variant}")
    objects = {each["kind"]: each for each in yaml.safe_load_all(built)}
    assert objects.keys() == {"Deployment", "NetworkPolicy", "PodDisruptionBudget", "Service"}
    assert ("NEARWISE_ALLOW_UNPROTECTED_NETWORK" in built) == (variant == "base")

    pod = objects["Deployment"]["spec"]["template"]
    [server] = pod["spec"]["containers"]
    probes = [server[f"{name}Probe"]["httpGet"] for name in ("startup", "readiness", "liveness")]
    assert probes == [{"path": path, "port": "metrics"} for path in ("/ready", "/ready", "/live")]
    variables = {each["name"]: each.get("value") for each in server["env"]}
    mounts = [Path(mount["mountPath"]) for mount in server["volumeMounts"]]
    assert Path(variables["NEARWISE_TOKEN_FILE"]).parent in mounts

    [(label, value)] = pod["metadata"]["labels"].items()
    scraped_as = re.sub(r"\W", "_", label)
    assert f'up{{{scraped_as}="{value}"}}' in (DEPLOY / "prometheus/alerts.yml").read_text()

    calls, _ = objects["NetworkPolicy"]["spec"]["ingress"]
    [(label, value)] = calls["from"][1]["namespaceSelector"]["matchLabels"].items()
    assert f"{label}={value}" in (DEPLOY / "README.md").read_text()


def test_every_variable_is_a_setting():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    used = {name.lower() for name in re.findall(r"NEARWISE_(\w+)", text)}
    assert used - {setting.name for setting in fields(Settings)} == {"cache_dir"}


@pytest.mark.parametrize(
    ("project", "libraries"), [(".", ["grpcio", "numba", "psycopg"]), ("client", ["grpcio"])]
)
def test_libraries_whose_private_parts_are_used_have_an_upper_bound(project, libraries):
    described = tomllib.loads((DEPLOY.parent / project / "pyproject.toml").read_text())["project"]
    lines = chain(described["dependencies"], *described["optional-dependencies"].values())
    bounds = {each.name: each.specifier for each in map(Requirement, lines)}
    for name in libraries:
        assert version(name) in bounds[name] and "9999" not in bounds[name]
