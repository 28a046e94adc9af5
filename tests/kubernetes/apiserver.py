"""A real kube-apiserver, with etcd and the controllers that make pods. Nothing runs them."""

import contextlib
import json
import secrets
import subprocess

from chart import CHART, Refused, call

from support.waiting import wait_for

URL = "https://127.0.0.1:6443"
CONTROLLERS = "deployment,replicaset,daemonset,endpointslice,disruption"


class Kubernetes:
    """Its ports are fixed, so it needs a network namespace of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "kubeconfig"
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill()
            process.wait()

    def spawn(self, program, *options):
        with (self.folder / f"{program}.log").open("ab") as log:
            self.processes.append(subprocess.Popen([program, *options], stdout=log, stderr=log))

    def start(self):
        key, token = self.folder / "accounts.key", secrets.token_hex(16)
        call("openssl", "genrsa", "-out", key, "2048")
        (self.folder / "tokens").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {"server": URL, "certificate-authority": str(self.folder / "apiserver.crt")}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config.touch(0o600)
        self.config.write_text(json.dumps(config))
        self.spawn("etcd", f"--data-dir={self.folder}/etcd")
        self.spawn(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            f"--cert-dir={self.folder}",
            f"--token-auth-file={self.folder}/tokens",
            f"--service-account-issuer={URL}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
        )
        wait_for(self.is_ready, seconds=180)
        self.spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.config}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
        )
        return self

    def is_ready(self):
        for process in self.processes:
            log = self.folder / f"{process.args[0]}.log"
            assert process.poll() is None, log.read_text()[-2000:]
        with contextlib.suppress(Refused):
            return self.kubectl("default", "get", "--raw=/readyz")

    def kubectl(self, namespace, *words, given=None):
        options = [f"--kubeconfig={self.config}", f"--cache-dir={self.folder}/cache"]
        return call("kubectl", *options, "-n", namespace, *words, given=given and json.dumps(given))

    def get(self, namespace, kind, *words):
        return json.loads(self.kubectl(namespace, "get", kind, "-o=json", *words))["items"]

    def helm(self, namespace, *words, given=None):
        folders = [f"KUBECACHEDIR={self.folder}/cache", f"KUBECONFIG={self.config}"]
        return call("env", *folders, "helm", "-n", namespace, *words, given=given)

    def install(self, namespace, values):
        """Or upgrades. Returns the chart's notes."""
        words = ["upgrade", "--install", "airlock", CHART, "--values=-"]
        return self.helm(namespace, *words, given=json.dumps(values))
