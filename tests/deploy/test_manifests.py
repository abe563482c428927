"""The manifests against a real API server and the real operator, both on loopback."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from geoweed import __version__
from tests import servers

DEPLOY = Path(__file__).parents[2] / "deploy"


class Kubernetes(servers.Processes):
    def kubectl(self, *words, stdin=None):
        done = subprocess.run(
            [servers.program("kubectl"), *map(str, words)], input=stdin, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self):
        operator = importlib.util.find_spec("dask_kubernetes")
        servers.need(operator, "dask-kubernetes is not installed")
        store, peer, port = (servers.free_port() for _ in range(3))
        client, peers = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
        self.spawn(
            "etcd",
            servers.program("etcd"),
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        )
        key, tokens, config = (self.folder / name for name in ("key.pem", "tokens.csv", "config"))
        subprocess.run([servers.program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        tokens.write_text('test,admin,1,"system:masters"\n')
        self.spawn(
            "api",
            servers.program("kube-apiserver"),
            f"--etcd-servers={client}",
            f"--secure-port={port}",
            "--cert-dir=.",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=test",
            "--service-cluster-ip-range=10.0.0.0/24",
        )
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "test", "cluster": {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}}
            ],
            "users": [{"name": "test", "user": {"token": "test"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "default"}}],
            "current-context": "test",
        }
        config.write_text(json.dumps(settings))
        self.env = os.environ | {"KUBECONFIG": str(config), "HOME": str(self.folder)}
        servers.wait_for(lambda: self.kubectl("get", "namespace", "default"), "the API server")
        self.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        self.kubectl(
            "create", "-f", Path(operator.origin).parent / "operator/deployment/helm/dask-kubernetes-operator/crds"
        )
        servers.wait_for(lambda: self.kubectl("wait", "--for=condition=established", "crd", "--all"), "the CRDs")
        self.spawn(
            "operator",
            sys.executable,
            "-m",
            "kopf",
            "run",
            "-m",
            "dask_kubernetes.operator.controller",
            "--standalone",
            "-A",
            env=self.env,
        )

    def items(self, kind):
        return json.loads(self.kubectl("get", kind, "-o", "json"))["items"]


def test_the_operator_makes_the_pods(tmp_path):
    with Kubernetes(tmp_path) as kubernetes:
        for name in ("job", "cluster"):
            kubernetes.kubectl("apply", "--validate=strict", "-k", DEPLOY / "kubernetes" / name)
        servers.wait_for(
            lambda: len(kubernetes.items("deployments")) == 10 and kubernetes.items("pods"), "the operator"
        )
        (runner,) = kubernetes.items("pods")
        assert runner["spec"]["restartPolicy"] == "Never"
        assert "DASK_SCHEDULER_ADDRESS" in [variable["name"] for variable in runner["spec"]["containers"][0]["env"]]
        assert {service["spec"]["type"] for service in kubernetes.items("services")} == {"ClusterIP"}
        for pod in [runner, *(deployment["spec"]["template"] for deployment in kubernetes.items("deployments"))]:
            (container,) = pod["spec"]["containers"]
            assert (
                container["securityContext"]["readOnlyRootFilesystem"]
                and container["image"] == f"geoweed:{__version__}"
            )
            assert pod["metadata"]["labels"]["app.kubernetes.io/part-of"] == "geoweed"
            # Only as a Pod is each value checked, and held to the restricted security standard.
            trial = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": pod["spec"]}
            kubernetes.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(trial))


def test_compose_publishes_no_port():
    words = [servers.program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(words, env=os.environ | {"WORKFLOW": "s3://my-bucket/season.yaml"}))[
        "services"
    ]
    assert set(services) == {"scheduler", "worker", "run"}
    assert all(service["read_only"] and "ports" not in service for service in services.values())


@pytest.mark.filterwarnings("ignore")
def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    from numba.core import caching

    from geoweed.jit import kernel

    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert kernel(lambda value: value + 1)(1) == 2
