"""Status writes, each conditional on the revision that it was computed from."""

from collections.abc import Callable
from typing import Generic, TypeVar

from podwake.errors import ApiError
from podwake.kinds.api_json import STRATEGIC, Json
from podwake.kinds.base import Object, Selecting
from podwake.kinds.paths import path_of
from podwake.runtime.loop.shard import Shard

T = TypeVar("T", bound=Selecting)


def conditional(obj: Object, status: Json) -> Json:
    """A patch. Conditions merge by type, so other writers' survive it."""
    return {"metadata": {"uid": obj.uid, "resourceVersion": str(obj.revision)}, "status": status}


class StatusWrites(Generic[T]):
    """Remembers what the server last answered, so the next write need not wait for the log."""

    def __init__(self, shard: Shard, parse: Callable[[str, bytes], T]) -> None:
        self._shard = shard
        self._parse = parse
        self._ahead: dict[str, T] = {}

    def current(self, logged: T) -> T:
        ahead = self._ahead.get(logged.uid)
        if ahead is None:
            return logged
        if ahead.revision > logged.revision:
            return ahead
        del self._ahead[logged.uid]
        return logged

    def forget(self, uid: str) -> None:
        self._ahead.pop(uid, None)

    def clear(self) -> None:
        """After a list, revisions may have gone back."""
        self._ahead.clear()

    async def write(self, obj: T, status: Json) -> bool:
        """Whether it landed. After a conflict the key is decided again, from the live object."""
        api = self._shard.context.api
        try:
            body = conditional(obj, status)
            answer = await api.request(
                "PATCH", path_of(obj, "status"), body, content_type=STRATEGIC
            )
        except ApiError as error:
            if error.status == 409 and (live := await api.find(path_of(obj))):
                self._learn(obj, live)
            elif error.status not in (404, 409):
                raise
            return False
        self._learn(obj, answer)
        return True

    def _learn(self, obj: T, answer: bytes) -> None:
        live = self._parse(obj.kind, answer)
        known = obj.uid in self._shard.view.kinds[obj.kind]
        if known and live.uid == obj.uid and live.revision > obj.revision:
            self._ahead[obj.uid] = live
            self._shard.mark(obj.uid)
