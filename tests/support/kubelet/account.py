"""Gives a container its service account's token, and the API server's address."""

from urllib.parse import urlsplit

from podwake.kinds.paths import resource_path

_MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


async def options(client, cluster, pod, directory):
    """Bubblewrap's options. Only a pod that names an account gets a token."""
    if not (name := pod["spec"].get("serviceAccountName")):
        return []
    namespace = pod["metadata"]["namespace"]
    where = resource_path("v1", "serviceaccounts", namespace, name) + "/token"
    granted = await client.post(where, {"spec": {"expirationSeconds": 3600}})
    authority = cluster.certificate.read_text()
    files = {"token": granted["status"]["token"], "namespace": namespace, "ca.crt": authority}
    (directory := directory / "account").mkdir(parents=True, exist_ok=True)
    for file, text in files.items():
        (directory / file).write_text(text)
    url = urlsplit(cluster.url)
    return [
        *("--ro-bind", str(directory), _MOUNT),
        *("--setenv", "KUBERNETES_SERVICE_HOST", url.hostname),
        *("--setenv", "KUBERNETES_SERVICE_PORT", str(url.port)),
    ]
