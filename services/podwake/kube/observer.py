"""A service account that holds the observing role, and a token for it."""

import asyncio
from base64 import b64decode
from importlib import resources

import yaml

from podwake.errors import ApiError, PodwakeError
from podwake.kinds.api_json import Json
from podwake.kinds.paths import resource_path
from podwake.kinds.times import parse
from podwake.kube.writable import WritableClient

NAME = "podwake-compose"

_ROLE = "podwake-observe"
_RBAC = "rbac.authorization.k8s.io/v1"
_FILLED_WITHIN = 30.0


def objects(namespace: str, lifetime: float | None) -> list[Json]:
    """What `create_account` applies. Only a token without a lifetime needs a Secret."""
    roles = yaml.safe_load_all((resources.files("podwake") / "deploy" / "rbac.yaml").read_text())
    own = {"name": NAME, "namespace": namespace}
    role = next(role for role in roles if role["metadata"]["name"] == _ROLE)
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": own}
    binding = {
        "apiVersion": _RBAC,
        "kind": "ClusterRoleBinding",
        "metadata": {"name": f"{NAME}-{namespace}"},
        "subjects": [{"kind": "ServiceAccount", **own}],
        "roleRef": {"apiGroup": _RBAC.partition("/")[0], "kind": "ClusterRole", "name": _ROLE},
    }
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "kubernetes.io/service-account-token",
        "metadata": own | {"annotations": {"kubernetes.io/service-account.name": NAME}},
    }
    return [account, role, binding, *([secret] if lifetime is None else [])]


async def create_account(
    api: WritableClient, namespace: str, lifetime: float | None
) -> tuple[str, float | None]:
    """Return a token and when it expires, which the server may make sooner than asked."""
    wanted = objects(namespace, lifetime)
    try:
        for one in wanted:
            await api.request(
                "PATCH",
                _path(one),
                one,
                params={"fieldManager": "podwake", "force": "true"},
                content_type="application/apply-patch+yaml",
            )
        if lifetime is None:
            return await _stored_token(api, _path(wanted[-1])), None
        asked = {"spec": {"expirationSeconds": int(lifetime)}}
        status = (await api.post(f"{_path(wanted[0])}/token", asked))["status"]
    except ApiError as error:
        if error.status == 401:
            raise
        # These objects are ours and hold no secret, so the server's message is safe to show.
        raise PodwakeError(
            f"the API server refused ({error.message.partition(chr(10))[0] or error.status}): "
            "use an administrator's --context, and an --own-namespace that exists"
        ) from None
    return status["token"], parse(status["expirationTimestamp"])


async def _stored_token(api: WritableClient, secret: str) -> str:
    try:
        async with asyncio.timeout(_FILLED_WITHIN):
            while True:
                if token := (await api.get(secret)).get("data", {}).get("token"):
                    return b64decode(token).decode()
                await asyncio.sleep(0.2)
    except TimeoutError:
        raise PodwakeError(
            f"the cluster put no token in the Secret {NAME}: give a --lifetime such as 90d"
        ) from None


def _path(obj: Json) -> str:
    meta = obj["metadata"]
    plural = f"{obj['kind'].lower()}s"
    return resource_path(obj["apiVersion"], plural, meta.get("namespace", ""), meta["name"])
