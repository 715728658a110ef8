"""The client that can write to the API server. import-linter limits who may import it."""

import msgspec

from podwake.errors import ApiError
from podwake.kinds.api_json import STRATEGIC, Json
from podwake.kube.client import JSON, TIMEOUT, Client, Params


class WritableClient(Client):
    async def post(self, path: str, body: object) -> Json:
        return msgspec.json.decode(await self.request("POST", path, body), type=Json)

    async def patch(self, path: str, body: object, content_type: str = STRATEGIC) -> Json:
        return msgspec.json.decode(
            await self.request("PATCH", path, body, content_type=content_type), type=Json
        )

    async def delete(self, path: str, uid: str, **options: object) -> None:
        """Delete that very object. It is no error if it is gone or a namesake has its place."""
        try:
            await self.request("DELETE", path, {"preconditions": {"uid": uid}, **options})
        except ApiError as error:
            if error.status != 404 and not (error.status == 409 and "UID" in error.message):
                raise

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Params = None,
        content_type: str = JSON,
        timeout: float = TIMEOUT,
    ) -> bytes:
        async with self._send(method, path, body, params, content_type, timeout) as response:
            return await response.read()
