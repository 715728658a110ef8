"""Token and access reviews. They are POSTs, but store nothing, and the console makes no others."""

from typing import Any, NamedTuple

import msgspec

from podwake.kinds.api_json import Json
from podwake.kube.client import JSON, Client

_TIMEOUT = 5.0


class User(NamedTuple):
    """A caller, as Kubernetes' authorizers take it."""

    name: str
    groups: tuple[str, ...] = ()
    uid: str = ""
    extra: tuple[tuple[str, tuple[str, ...]], ...] = ()


class Reviewer(Client):
    async def user_of(self, token: str) -> User | None:
        """None if the API server does not accept the token."""
        status = await self._review("authentication.k8s.io/v1", "TokenReview", {"token": token})
        user = status.get("user") or {}
        if status.get("authenticated") is not True or not user.get("username"):
            return None
        extra = tuple((key, tuple(values)) for key, values in user.get("extra", {}).items())
        return User(user["username"], tuple(user.get("groups", ())), user.get("uid", ""), extra)

    async def may_list(self, user: User, group: str, resource: str, namespace: str) -> bool:
        """An empty namespace stands for all."""
        wanted = {"verb": "list", "group": group, "resource": resource, "namespace": namespace}
        spec = {"user": user.name, "groups": user.groups, "uid": user.uid}
        more = {"extra": dict(user.extra), "resourceAttributes": wanted}
        status = await self._review("authorization.k8s.io/v1", "SubjectAccessReview", spec | more)
        return status.get("allowed") is True

    async def check_permissions(self) -> None:
        """Raise the API server's refusal now, rather than at every request."""
        await self.user_of("none")
        await self.may_list(User("none"), "", "pods", "")

    async def _review(self, api_version: str, kind: str, spec: dict[str, Any]) -> Json:
        path = f"/apis/{api_version}/{kind.lower()}s"
        body = {"apiVersion": api_version, "kind": kind, "spec": spec}
        async with self._send("POST", path, body, None, JSON, _TIMEOUT) as response:
            status: Json = msgspec.json.decode(await response.read(), type=Json).get("status", {})
            return status
