"""A real Kubernetes control plane on loopback."""

import base64
import json
import os
import platform
import secrets
import signal
import ssl
from collections.abc import Callable, Sequence
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Self

from podwake.sandbox.certificate import self_signed
from podwake.sandbox.process import Process, SandboxError, free_port, run
from podwake.sandbox.tools import tool

CRDS = Path(__file__).parents[1] / "deploy" / "crds.yaml"

# The built-in controllers that a cluster needs in addition to podwake's.
COMPANIONS = ("deployment", "statefulset", "garbagecollector", "namespace", "resourcequota",
              "serviceaccount")  # fmt: skip
# The built-in controllers that each of podwake's replaces.
TWINS_OF = {
    "replica": ("replicaset", "replicationcontroller"),
    "node-cleanup": ("podgc",),
    "disruption": ("disruption",),
}

# Users with full rights. Each component has its own, so that its requests can be told apart.
_ADMINS = ("admin", "kube-scheduler", "kube-controller-manager", "kubelet")
_UNTHROTTLED = ("--kube-api-qps=10000", "--kube-api-burst=10000")


class Cluster:
    """Runs etcd and kube-apiserver while entered; `etcd` and `api` stop and start each.

    `users` get a token and only the rights that RBAC gives them. `controllers`, if any, are run
    by a kube-controller-manager.
    """

    def __init__(
        self,
        data_dir: Path,
        *,
        scheduler: bool = False,
        controllers: Sequence[str] = (),
        manager_flags: Sequence[str] = (),
        api_flags: Sequence[str] = (),
        users: Sequence[str] = (),
        port: int = 0,
    ) -> None:
        self.data_dir = data_dir = data_dir.absolute()
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
        self.servers: list[Process] = []
        self.port = port or free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, key = self_signed(data_dir)
        self.tokens = {user: secrets.token_hex(16) for user in (*_ADMINS, *users)}
        self.kubeconfig = self.kubeconfig_for("admin")
        self.etcd_url = f"http://127.0.0.1:{free_port()}"
        self.etcd = self._etcd()
        self.api = self._api_server(key, api_flags)
        if scheduler:
            self._component("kube-scheduler", (), ready="Starting Kubernetes Scheduler")
        if controllers:
            self.controller_manager(controllers, manager_flags)

    def __enter__(self) -> Self:
        try:
            for server in self.servers:
                server.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for server in reversed(self.servers):
            server.stop()

    def controller_manager(self, controllers: Sequence[str], flags: Sequence[str] = ()) -> Process:
        """One more kube-controller-manager, to `start()` and `stop()`. It ends with the cluster."""
        flags = f"--controllers={','.join(controllers)}", *flags
        return self._component("kube-controller-manager", flags, ready="Started controller")

    def kubeconfig_for(self, user: str) -> Path:
        if user not in self.tokens:
            raise SandboxError(f"the cluster has no user {user!r}; name it in `users`")
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": user}}],
            "current-context": "sandbox",
        }
        return self._write(f"{user}.kubeconfig", json.dumps(config))

    def kubectl(self, *args: str | Path, stdin: str = "", timeout: float = 120) -> str:
        """Run kubectl as the admin and return its output; raise if it fails."""
        own_files = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.data_dir / 'kubectl'}"
        return run(
            f"kubectl {args[0]}",
            [tool("kubectl"), *own_files, *args],
            input=stdin,
            timeout=timeout,
            env={**os.environ, "KUBERC": "off"},
        )

    def install_crds(self) -> None:
        self.kubectl("apply", "--server-side", "--validate=false", "-f", CRDS)
        self.kubectl("wait", "--for=jsonpath={.status.acceptedNames.kind}", "-f", CRDS)
        self.kubectl("wait", "--for=condition=Established", "-f", CRDS)

    def _write(self, name: str, text: str) -> Path:
        file = self.data_dir / name
        if not file.exists() or file.read_text() != text:  # A client may be reading the file.
            file.touch(0o600)
            file.write_text(text)
        return file

    def _add(self, program: str, flags: Sequence[str], ready: str | Callable[[], bool]) -> Process:
        copies = sum(server.name == program for server in self.servers)
        server = Process(
            program,
            [tool(program), *flags],
            self.data_dir / f"{program}{copies or ''}.log",
            ready=ready,
            # These programs lose no data when killed, and an orderly stop waits for open watches.
            stop_signal=signal.SIGKILL,
            env={"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() != "x86_64" else {},
        )
        self.servers.append(server)
        return server

    def _component(self, program: str, flags: Sequence[str], ready: str) -> Process:
        common = f"--kubeconfig={self.kubeconfig_for(program)}", "--secure-port=0"
        return self._add(program, [*common, "--leader-elect=false", *_UNTHROTTLED, *flags], ready)

    def _etcd(self) -> Process:
        flags = (
            f"--data-dir={self.data_dir / 'etcd'}",
            f"--listen-client-urls={self.etcd_url}",
            f"--advertise-client-urls={self.etcd_url}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
            "--heartbeat-interval=20",  # Even a lone member waits out an election at start.
            "--election-timeout=100",
        )
        return self._add("etcd", flags, ready="ready to serve client requests")

    def _api_server(self, key: Path, extra: Sequence[str]) -> Process:
        tokens = "".join(
            f"{token},{user},{user}{',system:masters' if user in _ADMINS else ''}\n"
            for user, token in self.tokens.items()
        )
        flags = (
            f"--etcd-servers={self.etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={key}",
            f"--token-auth-file={self._write('tokens.csv', tokens)}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            "--kubelet-preferred-address-types=Hostname,InternalIP",
            *extra,
        )
        return self._add("kube-apiserver", flags, ready=self._api_is_ready)

    def _api_is_ready(self) -> bool:
        context = ssl.create_default_context(cafile=self.certificate)
        # The default namespace is created in the background, at times after /readyz passes.
        for path in "/readyz", "/api/v1/namespaces/default":
            connection = HTTPSConnection("127.0.0.1", self.port, timeout=5, context=context)
            try:
                headers = {"Authorization": f"Bearer {self.tokens['admin']}"}
                connection.request("GET", path, headers=headers)
                if connection.getresponse().status != 200:
                    return False
            except (OSError, HTTPException):
                return False
            finally:
                connection.close()
        return True
