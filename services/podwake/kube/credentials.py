"""Finds the cluster and keeps its credentials current, as kubectl would."""

import os
import ssl
import time
from base64 import b64decode, b64encode, urlsafe_b64decode
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from podwake.errors import PodwakeError
from podwake.kube import kubeconfig, plugin
from podwake.settings import Settings

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_RELOAD_FILES_AFTER = 60.0
_RERUN_PLUGIN_AFTER = 300.0
_RENEW_EARLY = 10.0


@dataclass(frozen=True, repr=False)
class Credentials:
    context: str | None
    """The context to load again, whichever one is current by then. None in a pod."""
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
    user = {"tokenFile": str(SERVICE_ACCOUNT / "token")}
    return kubeconfig.Choice(None, "in-cluster", cluster, user)


def pin_context(settings: Settings) -> Settings:
    """Name the current context, for a command that connects more than once."""
    choice = find(settings.kubeconfig or None, settings.context or None)
    return replace(settings, context=choice.context or "")


def load(given: str | None, context: str | None) -> Credentials:
    """Runs exec plugins, so it blocks."""
    from podwake.kube import proxy  # It imports aiohttp, which callers of `find` need not wait for.

    choice = find(given, context)
    if any(key == "as" or key.startswith("as-") for key in choice.user):
        # Ignoring it would act with more rights than the user meant to give.
        raise PodwakeError(
            "the kubeconfig's user impersonates another, which podwake cannot: "
            "choose a --context without `as`"
        )
    try:
        user, lasts = _current_user(choice)
        server = _server(choice.cluster)
        return Credentials(
            context=choice.context,
            server=server,
            tls=_tls(choice.cluster, user),
            tls_name=choice.cluster.get("tls-server-name"),
            proxy=proxy.choose(server, choice.cluster.get("proxy-url"), os.environ),
            authorization=_authorization(user),
            lasts=lasts,
        )
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        # Only an OSError's message is safe to show: others can quote a key or a token.
        cause = error if isinstance(error, OSError) else "an entry is malformed"
        raise PodwakeError(
            f"cannot use the credentials for the cluster {choice.cluster_name} ({cause}): "
            "check them with `kubectl config view`"
        ) from None


def _server(cluster: dict[str, Any]) -> str:
    server: str = cluster["server"].rstrip("/")
    return server if "://" in server else f"https://{server}"


def _current_user(choice: kubeconfig.Choice) -> tuple[dict[str, Any], float]:
    """The user, with what its token file or plugin gives now, and how long that lasts."""
    user = dict(choice.user)
    if "tokenFile" in user:
        user["token"] = Path(user["tokenFile"]).read_text()
    if "auth-provider" in user and "token" not in user:
        user["token"] = _id_token(user["auth-provider"])
    # As in kubectl, credentials in the file take precedence over a plugin.
    static = {"token", "username", "client-certificate", "client-certificate-data"}
    if "exec" not in user or user.keys() & static:
        return user, _RELOAD_FILES_AFTER
    issued = plugin.run(user["exec"], choice.cluster)
    if issued.token:
        user["token"] = issued.token
    if issued.client_key_data:
        user["client-certificate-data"] = b64encode(issued.client_certificate_data.encode())
        user["client-key-data"] = b64encode(issued.client_key_data.encode())
    if issued.expiration_timestamp is None:
        return user, _RERUN_PLUGIN_AFTER
    return user, max(1.0, issued.expiration_timestamp.timestamp() - time.time() - _RENEW_EARLY)


def _id_token(provider: dict[str, Any]) -> str:
    """The token that kubectl last saved.

    podwake does not refresh it. Many issuers accept a refresh token only once, so using it would
    log kubectl out unless podwake also rewrote the user's kubeconfig.
    """
    if provider["name"] != "oidc":
        raise PodwakeError(
            f"the kubeconfig's auth-provider {provider['name']} is not supported, as in kubectl "
            "since 1.26: use an exec plugin, such as kubelogin or gke-gcloud-auth-plugin"
        )
    token: str = (provider.get("config") or {}).get("id-token") or ""
    with suppress(ValueError, LookupError, TypeError, msgspec.DecodeError):
        if msgspec.json.decode(urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] > time.time():
            return token
    raise PodwakeError(
        "the kubeconfig's OIDC id-token is missing or has expired, and podwake does not refresh "
        "it: use the kubelogin exec plugin, or run `kubectl get nodes` to renew it once"
    )


def _authorization(user: dict[str, Any]) -> str | None:
    if token := user.get("token", "").strip():
        if not token.isprintable():
            raise ValueError("a header cannot hold this token")
        return f"Bearer {token}"
    if "username" in user:
        login = f"{user['username']}:{user.get('password', '')}"
        return f"Basic {b64encode(login.encode()).decode()}"
    return None


def _tls(cluster: dict[str, Any], user: dict[str, Any]) -> ssl.SSLContext:
    # `ssl` loads keys only from files. An inline key is on disk just until it has been loaded.
    with TemporaryDirectory() as scratch:

        def file(entry: dict[str, Any], field: str) -> str | None:
            if data := entry.get(f"{field}-data"):
                Path(scratch, field).write_bytes(b64decode(data))
                return str(Path(scratch, field))
            if field in entry:
                os.stat(entry[field])  # The error from `ssl` would not name a missing file.
            return entry.get(field)

        tls = ssl.create_default_context(cafile=file(cluster, "certificate-authority"))
        if certificate := file(user, "client-certificate"):
            # Without a password, OpenSSL would prompt for one if the key is encrypted.
            tls.load_cert_chain(certificate, file(user, "client-key"), password="")
    # Clusters' own authorities often lack extensions that Python's strict mode asks for.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cluster.get("insecure-skip-tls-verify") is True:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls
