"""The Helm chart, applied to a real API server whose controllers make its pods. No kubelet runs them."""

import json
import tomllib

import pytest
from typer.main import get_command

from bgfl.cli.main import app
from bgfl.node.site_file import SiteFile
from tests.kubernetes.cluster import CHART, Cluster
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
    ipfs, node = map(parsed, pod["spec"]["containers"])
    assert (str(ipfs["key"]), str(node["path"])) == ("/key/key.json", "/site/site.toml")
    site = SiteFile.from_user(tomllib.loads(release.get("configmaps")["fl-site"]["data"]["site.toml"]), "site.toml")
    assert site.endpoint == (host and f"http://{host}:7000")
    assert (site.position, list(site.datasets)) == ((1.5, 2), ["machines"])

    policy, expected = release.get("networkpolicies")["fl-site"]["spec"], [4001, 7000] if host else []
    assert [port["port"] for each in release.get("services").values() for port in each["spec"]["ports"]] == expected
    assert [port["port"] for rule in policy.get("ingress", ()) for port in rule["ports"]] == expected
    assert policy["egress"][0]["to"] == [{"ipBlock": {"cidr": "192.0.2.0/24"}}]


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
