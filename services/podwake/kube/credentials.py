"""Finds the cluster and keeps its credentials current, as kubectl would."""

import os
import ssl
import threading
import time
from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from podwake.errors import PodwakeError
from podwake.kube import kubeconfig, plugin

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_FILES_LAST = 60.0
_ISSUED_LAST = 300.0
_RENEW_EARLY = 10.0
# The library shares its temporary files between calls.
_LIBRARY = threading.Lock()


@dataclass(frozen=True, repr=False)
class Credentials:
    server: str
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None
    authorization: str | None
    lasts: float
    """Seconds until they should be loaded again."""


def find(given: str | None, context: str | None) -> kubeconfig.Choice:
    """What the kubeconfig says, or else the pod's service account."""
    paths = given or os.environ.get("KUBECONFIG") or "~/.kube/config"
    files = [Path(path).expanduser() for path in paths.split(os.pathsep)]
    if found := list(filter(os.path.isfile, files)):
        return kubeconfig.choose(found, context)
    if given or context or not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise PodwakeError(
            f"no kubeconfig at {paths}: set KUBECONFIG or pass --kubeconfig; "
            "for docker compose, run `podwake kubeconfig` on the host"
        )
    host = f"[{host}]" if ":" in host else host
    cluster = {
        "server": f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', 443)}",
        "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt"),
    }
    return kubeconfig.Choice("in-cluster", cluster, {"tokenFile": str(SERVICE_ACCOUNT / "token")})


def load(given: str | None, context: str | None) -> Credentials:
    """Runs exec plugins, so it blocks."""
    choice = find(given, context)
    if any(key == "as" or key.startswith("as-") for key in choice.user):
        # Ignoring it would act with more rights than the user meant to give.
        raise PodwakeError(
            "the kubeconfig's user impersonates another, which podwake cannot: "
            "choose a --context without `as`"
        )
    try:
        return _resolve(choice.cluster, *_issue(choice))
    except PodwakeError:
        raise
    except Exception as error:
        # Only a missing file's name is safe to show: other messages can quote a key or a token.
        missing = str(error).startswith("File does not exist")
        cause = error if missing or isinstance(error, OSError) else type(error).__name__
        raise PodwakeError(
            f"cannot use the credentials for the cluster {choice.cluster_name} ({cause}): "
            "check them with `kubectl config view`"
        ) from None


def _issue(choice: kubeconfig.Choice) -> tuple[dict[str, Any], float]:
    """The user, with what its token file or plugin gives now, and how long that lasts."""
    user = dict(choice.user)
    if "tokenFile" in user:
        user["token"] = Path(user.pop("tokenFile")).read_text().strip()
    command = user.pop("exec", None)
    if not command or "token" in user:
        return user, _FILES_LAST
    issued = plugin.run(command, choice.cluster)
    if issued.token:
        user["token"] = issued.token
    if issued.client_key_data:
        user["client-certificate-data"] = b64encode(issued.client_certificate_data.encode())
        user["client-key-data"] = b64encode(issued.client_key_data.encode())
    if issued.expiration_timestamp is None:
        return user, _ISSUED_LAST
    return user, max(1.0, issued.expiration_timestamp.timestamp() - time.time() - _RENEW_EARLY)


def _resolve(cluster: dict[str, Any], user: dict[str, Any], lasts: float) -> Credentials:
    # Importing the client library takes a third of a second, which most commands never need.
    from kubernetes import client, config

    loaded = client.Configuration()
    # An inline key is on disk only until it is loaded, so that a killed process leaves none.
    with _LIBRARY, TemporaryDirectory() as scratch:
        config.load_kube_config_from_dict(
            kubeconfig.of(cluster, user), None, loaded, persist_config=False, temp_file_path=scratch
        )
        tls = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
        if loaded.cert_file:
            tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    # Clusters' own authorities often lack extensions that Python's strict mode asks for.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not loaded.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    token = loaded.api_key.get("BearerToken") or loaded.api_key.get("authorization")
    return Credentials(loaded.host, tls, loaded.tls_server_name, loaded.proxy, token, lasts)
