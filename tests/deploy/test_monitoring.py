"""A real Prometheus, with the shipped configuration, scrapes a server under load."""

import json
import math
import re
import shutil
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from benchmarks.harness import free_port, running_server
from nearwise import Client, NotFoundError
from tests.store.programs import eventually, program

DEPLOY = Path(__file__).parents[2] / "deploy"
VARIABLES = {"$job": "nearwise", "$instance": ".*", "$__rate_interval": "1m"}


def dashboard_queries():
    dashboard = json.loads((DEPLOY / "grafana/dashboards/nearwise.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel.get("targets", ()):
            yield re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series = re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1]
            yield series.replace("$job", VARIABLES["$job"])


def alert_queries(api):
    """Without the threshold, since an alert that does not fire returns nothing."""
    (group,) = api("rules")["groups"]
    return [re.fullmatch(r"(.*) [<>] [\d.]+", rule["query"])[1] for rule in group["rules"]]


def start_prometheus(background, folder, target):
    shutil.copytree(DEPLOY / "prometheus", folder)
    config = folder / "prometheus.yml"
    config.write_text(config.read_text().replace("nearwise:9464", target).replace("15s", "500ms"))
    address = f"127.0.0.1:{free_port()}"
    background(
        program("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
    )

    def api(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["data"]

    def is_ready():
        try:
            return api("rules")["groups"]
        except urllib.error.URLError:
            return False

    eventually(is_ready)
    return api


def add_load(client, number):
    rows = [{"id": f"{number}-{n}", "lat": 52 + n / 100, "lon": 13 + number} for n in range(50)]
    client.upsert("flats", rows)
    client.upsert("cafes", [row | {"text": "coffee"} for row in rows])
    list(client.search("coffee"))
    with pytest.raises(NotFoundError):
        client.get("absent", ["a"])


def test_every_dashboard_and_alert_query_returns_data(background, tmp_path):
    program("prometheus")
    with running_server("--store", tmp_path / "store") as server, Client(server.address) as client:
        target = urllib.parse.urlsplit(server.metrics_url).netloc
        api = start_prometheus(background, tmp_path / "prometheus", target)
        client.create_collection("flats", "objects")
        client.create_collection("cafes", "features")
        rounds = iter(range(10**6))

        def values(query):
            found = [float(series["value"][1]) for series in api("query", query=query)["result"]]
            return [value for value in found if math.isfinite(value)]

        def load_was_scraped_twice():
            add_load(client, next(rounds) % 10)
            return any(values("sum(rate(nearwise_queries_total[1m]))")) and any(
                values("sum(rate(nearwise_refusals_total[1m]))")
            )

        eventually(load_was_scraped_twice)
        queries = [*dashboard_queries(), *alert_queries(api)]
        assert len(queries) > 40
        assert [query for query in queries if not values(query)] == []
        assert api("alerts")["alerts"] == []
