"""Kubernetes' real control plane, with no kubelet, on loopback in a network namespace of its own."""

import json
import secrets
import subprocess
import sys

from bgfl.services import tools
from bgfl.services.certificates import make_self_signed
from bgfl.services.processes import Child
from tests.harness import ROOT

PACKAGES = {
    "kubernetes-server==1.34.3": ("kube-apiserver", "kube-controller-manager"),
    "kubernetes-client==1.34.3": ("kubectl",),
    "kubernetes-helm==4.2.0": ("helm",),
    "etcd==3.4.16": ("etcd",),
}
CHART = ROOT / "deploy" / "bgfl"


def install_programs():
    programs = {}
    for package, names in PACKAGES.items():
        prefix = tools.cache_folder() / package.replace("==", "-")
        if not (prefix / ".installed").exists():
            downloads = tools.cache_folder() / "downloads"
            subprocess.run([sys.executable, "-m", "bgfl.services.conda", package, prefix, downloads], check=True)
            (prefix / ".installed").touch()
        programs |= {name: prefix / "bin" / name for name in names}
    return programs


class Cluster:
    def __init__(self, folder, enter):
        self.folder, self._enter, self._programs, self._children = folder, enter, install_programs(), []
        self.config = folder / "kubeconfig"

    def start(self):
        folder, token = self.folder, secrets.token_hex()
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        make_self_signed(key, certificate, ["127.0.0.1"])
        (folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        server = {"server": "https://127.0.0.1:6443", "certificate-authority": str(certificate)}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.touch(0o600)
        self.config.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **config}))
        self._serve("etcd", f"--data-dir={folder / 'etcd'}")
        api = self._serve(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=192.0.2.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://test.invalid",
            f"--service-account-key-file={certificate}",
            f"--service-account-signing-key-file={key}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={folder / 'tokens'}",
        )
        api.wait_for("Serving securely", 200)
        api.wait_until(lambda: self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0, 200)
        controllers = "--controllers=statefulset,serviceaccount"
        options = f"--kubeconfig={self.config}", controllers, "--leader-elect=false", "--secure-port=0"
        self._serve("kube-controller-manager", *options)

    def stop(self):
        for child in reversed(self._children):
            child.stop(grace=0)

    def attempt(self, program, *arguments):
        command = [*self._enter, self._programs[program], f"--kubeconfig={self.config}", *map(str, arguments)]
        return subprocess.run(["env", f"HOME={self.folder}", *command], capture_output=True, text=True)

    def __call__(self, program, *arguments):
        result = self.attempt(program, *arguments)
        assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
        return result.stdout

    def _serve(self, program, *arguments):
        command = [*self._enter, self._programs[program], *arguments]
        self._children.append(Child(program, command, self.folder / f"{program}.log"))
        return self._children[-1]
