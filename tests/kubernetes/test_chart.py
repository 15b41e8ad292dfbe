"""The Helm chart, applied to a real API server whose controllers make its pods. No kubelet runs them."""

import json
import re
import tomllib
from contextlib import closing
from pathlib import Path

import pytest
from typer.main import get_command

from bgfl.cli.main import app
from bgfl.local.files import write_atomically
from bgfl.node.site_file import SiteFile
from tests.harness import ROOT
from tests.kubernetes.cluster import CHART, Cluster
from tests.sites.following import SITES, Reader, write_rows
from tests.sites.machines import Namespace

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(900)]
SITE = {
    "host": "delta.example.org",
    "keySecret": "key",
    "connection": "{}",
    "dataClaim": "rows",
    "consortiumCidrs": ["192.0.2.0/24"],
    "settings": {"position": [1.5, 2], "datasets": {"machines": {"path": "/datasets/rows.csv", "publishers": ["*"]}}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    namespace = Namespace.apart()
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), namespace.enter)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()
        namespace.close()


class Release:
    """In a namespace that admits only pods which meet the `restricted` security standard."""

    def __init__(self, cluster, name):
        self._cluster, self._where = cluster, f"--namespace={name}"
        cluster("kubectl", "create", "namespace", name)
        labels = (f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn"))
        cluster("kubectl", "label", "namespace", name, *labels)

    def apply(self, pods, **values):
        given = f"--set-json={json.dumps(values)}"
        self._cluster("helm", "upgrade", "--install", "fl", CHART, self._where, given)
        while len(found := self.get("pods")) < pods:
            pass
        return found

    def get(self, kind):
        listed = json.loads(self._cluster("kubectl", "get", kind, self._where, "--output=json"))["items"]
        return {each["metadata"]["name"]: each for each in listed}

    def uninstall(self):
        self._cluster("helm", "uninstall", "fl", self._where)


def parsed(container):
    """Its arguments, as `bgfl` reads them."""
    command, arguments = get_command(app), list(container["args"])
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    return command.make_context("bgfl", arguments).params


def test_a_testbed_grows_and_is_installed_again_with_the_same_keys(cluster):
    release = Release(cluster, "testbed")
    pods = release.apply(4, testbed={"sites": 2, "nodesPerSite": 5})
    parts = {"chain", "publisher", "site-1", "site-2"}
    assert set(release.get("persistentvolumeclaims")) == {f"data-fl-{part}-0" for part in parts}
    services, (policy,) = release.get("services"), release.get("networkpolicies").values()
    for part in parts:
        pod = pods[f"fl-{part}-0"]
        (container,), labels = pod["spec"]["containers"], pod["metadata"]["labels"].items()
        options = parsed(container)
        assert (options["name"], options["sites"], options["nodes_per_site"]) == (part, 2, 5)
        assert services[options["hosts"].format(part)]["spec"]["selector"].items() <= labels
        assert policy["spec"]["podSelector"]["matchLabels"].items() <= labels
        assert container["resources"]["limits"]["memory"] and container["livenessProbe"]
        (secret,) = (volume["secret"] for volume in pod["spec"]["volumes"] if "secret" in volume)
        assert secret.get("items") == (None if part == "chain" else [{"key": part, "path": part}])

    first = release.get("secrets")["fl-secrets"]["data"]
    assert set(first) == parts and len(set(first.values())) == 4
    release.apply(5, testbed={"sites": 3, "nodesPerSite": 5})
    grown = release.get("secrets")["fl-secrets"]["data"]
    assert first.items() < grown.items()
    release.uninstall()
    release.apply(5)
    assert release.get("secrets")["fl-secrets"]["data"] == grown


@pytest.mark.parametrize("host", ["delta.example.org", ""])
def test_a_site_opens_only_what_the_others_need(cluster, host):
    release = Release(cluster, "open" if host else "closed")
    (pod,) = release.apply(1, mode="site", site=SITE | {"host": host}).values()
    assert [str(parsed(each)["path"]) for each in pod["spec"]["containers"]] == ["/site/site.toml"]
    site = SiteFile.from_user(tomllib.loads(release.get("configmaps")["fl-site"]["data"]["site.toml"]), "site.toml")
    assert site.endpoint == (host and f"http://{host}:7000")
    assert (site.position, list(site.datasets)) == ((1.5, 2), ["machines"])

    policy, expected = release.get("networkpolicies")["fl-site"]["spec"], [4001, 7000] if host else []
    assert [port["port"] for each in release.get("services").values() for port in each["spec"]["ports"]] == expected
    assert [port["port"] for rule in policy.get("ingress", ()) for port in rule["ports"]] == expected
    assert policy["egress"][0]["to"] == [{"ipBlock": {"cidr": "192.0.2.0/24"}}]


def test_the_charts_site_trains_with_two_others_behind_firewalls(cluster, tmp_path):
    """In a kubelet's place, the test lays out the pod's volumes under one folder, and runs its container's command."""
    with closing(Reader(ROOT / "docs" / "sites.md", tmp_path)) as reader:
        *joining, _, training = reader.blocks
        reader.environment["BGFL_PASSWORD"] = "typed"
        for seed, name in enumerate(SITES):
            reader.lan.machines[name].drop_incoming_connections()
            write_rows(reader.homes[name] / "machines.csv", seed)
        for block in (*joining, "# On gamma\nbgfl join INVITATION"):
            reader.follow(block)

        release, home = Release(cluster, "joined"), reader.homes["gamma"]
        values = SITE | {"host": "", "connection": (home / "consortium.json").read_text()}
        (pod,) = release.apply(1, mode="site", site=values).values()
        (container,) = pod["spec"]["containers"]
        volumes = {
            "site": release.get("configmaps")["fl-site"]["data"],
            "key": {"key.json": (home / "key.json").read_text(), "password": "typed"},
            "datasets": {"rows.csv": (home / "machines.csv").read_text()},
        }
        mounts = {each["name"]: each["mountPath"] for each in container["volumeMounts"]}

        def moved(text):
            return re.sub(rf"""(?<=["' =])({"|".join(mounts.values())})\b""", rf"{tmp_path}/pod\1", text)

        for volume, files in volumes.items():
            for name, text in files.items():
                write_atomically(Path(f"{tmp_path}/pod{mounts[volume]}", name), moved(text).encode(), 0o440)
        variables = " ".join(f"{each['name']}={each['value']}" for each in container["env"])
        in_pod = moved(f"env --chdir={container['workingDir']} --unset=BGFL_PASSWORD {variables} bgfl")
        reader.leave_running(["alpha", "beta"], "bgfl site")
        reader.leave_running(["gamma"], in_pod + moved(f" {' '.join(container['args'])}"))
        reader.follow(training.partition("bgfl export")[0])
        assert json.loads(reader.ask("gamma", f"{in_pod} status 1 --json"))["nodes"] == 3
        assert "its node answers through the relay" in reader.ask("gamma", f"{in_pod} doctor")
        assert {path.name for path in (tmp_path / "pod" / "site").iterdir()} == volumes["site"].keys()

        release.apply(1, mode="site", site=values | {"settings": SITE["settings"] | {"trust": {"code": ["0" * 64]}}})
        template = release.get("statefulsets")["fl-site"]
        assert template["metadata"]["generation"] == 1, "an approval restarts nothing"


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"testbed": {"nodes": 20}}, "nodes"),
        ({"testbed": {"sites": 1, "nodesPerSite": 1}}, "from 2 to 1,000 nodes"),
        ({"mode": "site", "site": SITE | {"connection": ""}}, "give the connection file"),
        ({"mode": "site", "site": SITE | {"consortiumCidrs": []}}, "consortiumCidrs must say"),
    ],
)
def test_wrong_values_are_refused(cluster, values, cause):
    result = cluster.attempt("helm", "install", "wrong", CHART, f"--set-json={json.dumps(values)}")
    assert result.returncode and cause in result.stderr
