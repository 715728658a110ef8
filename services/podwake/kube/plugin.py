"""Runs a kubeconfig's exec plugin, such as those of EKS and GKE."""

import json
import os
import subprocess
from datetime import datetime
from typing import Any

import msgspec

from podwake.errors import PodwakeError

TIMEOUT = 60.0
_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: Issued


def run(plugin: dict[str, Any], cluster: dict[str, Any]) -> Issued:
    spec: dict[str, Any] = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        extensions = {one["name"]: one["extension"] for one in cluster.get("extensions", ())}
        spec["cluster"] = cluster | {"config": extensions.get(_EXTENSION)}
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    env = {one["name"]: one["value"] for one in plugin.get("env") or ()}
    fix = "run `kubectl get nodes` to see why, or to log in"
    try:
        done = subprocess.run(
            [plugin["command"], *(plugin.get("args") or ())],
            env=os.environ | env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # Its error output can hold a token.
            timeout=TIMEOUT,
            check=True,
        )
        issued = msgspec.json.decode(done.stdout, type=_ExecCredential).status
        if issued.token or (issued.client_certificate_data and issued.client_key_data):
            return issued
        cause = "gave no credentials"
    except OSError as error:
        cause = f"cannot be run ({error.strerror})"
        fix = "install it or, for a container, run `podwake kubeconfig` on the host"
    except subprocess.CalledProcessError as error:
        cause = f"failed with status {error.returncode}"
    except subprocess.TimeoutExpired:
        cause = f"gave no answer in {TIMEOUT:g} s"
    except msgspec.DecodeError:
        cause = "printed no ExecCredential"
    raise PodwakeError(f"the kubeconfig's plugin {plugin['command']} {cause}: {fix}")
