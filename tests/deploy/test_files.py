"""The deployment files, checked by the tools that read them."""

import json
import os
import re
import subprocess
from dataclasses import fields
from pathlib import Path

import pytest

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


@pytest.mark.parametrize(("variant", "grpc_probes"), [("base", 3), ("tls", 0)])
def test_kubernetes_manifests_build(variant, grpc_probes):
    built = output(program("kubectl"), "kustomize", f"kubernetes/{variant}")
    kinds = set(re.findall(r"^kind: (\w+)", built, re.MULTILINE))
    assert kinds == {"Deployment", "NetworkPolicy", "PodDisruptionBudget", "Service"}
    assert len(re.findall(r"^ +grpc:$", built, re.MULTILINE)) == grpc_probes
    assert ("NEARWISE_ALLOW_UNPROTECTED_NETWORK" in built) == (variant == "base")
    assert "NEARWISE_TOKENS" in built


def test_every_variable_is_a_setting():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    used = {name.lower() for name in re.findall(r"NEARWISE_(\w+)", text)}
    assert used - {setting.name for setting in fields(Settings)} == {"cache_dir"}
