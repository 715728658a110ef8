"""Finds the cluster and keeps its credentials current, as kubectl would."""

import logging
import os
import ssl
from dataclasses import dataclass
from pathlib import Path

from podwake.errors import PodwakeError


@dataclass(frozen=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    tls_name: str | None
    proxy: str | None
    authorization: str | None


def load(kubeconfig: str | None, context: str | None) -> Credentials:
    """Read the kubeconfig, or else the pod's service account. Runs exec plugins, so it blocks."""
    # Importing the client library takes a third of a second, which most commands never need.
    from kubernetes import client, config

    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    found = any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep))
    in_pod = not found and not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
    if not found and not in_pod:
        raise PodwakeError(f"no kubeconfig at {paths}: set KUBECONFIG or pass --kubeconfig")
    # The library logs a failing exec plugin's output, which can hold a token.
    logging.disable(logging.ERROR)
    loaded = client.Configuration()
    try:
        if in_pod:
            config.load_incluster_config(loaded)
        else:
            config.load_kube_config(paths, context, loaded, persist_config=False)
        tls = ssl.create_default_context(cafile=loaded.ssl_ca_cert)
        if loaded.cert_file:
            tls.load_cert_chain(loaded.cert_file, loaded.key_file)
    except Exception as error:
        # Other errors, a YAML parser's above all, quote the file.
        told = str(error) if isinstance(error, config.ConfigException) else type(error).__name__
        raise PodwakeError(
            f"cannot use the kubeconfig {paths} ({told}): check it with `kubectl config view`"
        ) from None
    finally:
        logging.disable(logging.NOTSET)
    # Clusters' own authorities often lack extensions that Python's strict mode asks for.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not loaded.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    token = loaded.api_key.get("BearerToken") or loaded.api_key.get("authorization")
    return Credentials(loaded.host.rstrip("/"), tls, loaded.tls_server_name, loaded.proxy, token)
