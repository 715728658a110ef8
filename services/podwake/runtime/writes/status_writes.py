"""Status writes, each conditional on the revision that it was computed from."""

from typing import TypeVar, cast

from podwake.errors import Refusal
from podwake.kinds.api_json import STRATEGIC
from podwake.kinds.base import Selecting
from podwake.kinds.paths import path_of
from podwake.kube.writable import WritableClient
from podwake.model.view import Change
from podwake.runtime.effects import PatchStatus, status_patch
from podwake.runtime.writes.permit import Permit

S = TypeVar("S", bound=Selecting)


async def send_status(api: WritableClient, write: PatchStatus) -> bytes:
    where, body = path_of(write.subject, "status"), status_patch(write.subject, write.status)
    return await api.request("PATCH", where, body, content_type=STRATEGIC)


class StatusWrites:
    """Remembers what the server last answered, so that the next write need not wait for the log."""

    def __init__(self, permit: Permit) -> None:
        self._permit = permit
        self._ahead: dict[str, Selecting] = {}

    def latest(self, logged: S) -> S:
        return cast(S, self._ahead.get(logged.uid, logged))

    def see(self, change: Change) -> None:
        """Forget an answer once the log has caught up with it."""
        ahead = self._ahead.get(change.new.uid)
        if ahead and (change.deleted or change.new.revision >= ahead.revision):
            del self._ahead[ahead.uid]

    def clear(self) -> None:
        """Forget every answer. After a list, revisions may have gone back."""
        self._ahead.clear()

    async def write(self, write: PatchStatus, deadline: float) -> bool:
        async def call(api: WritableClient) -> bool:
            try:
                return self._learn(write, await send_status(api, write))
            except Refusal as error:
                if not error.outdated:
                    raise
                if error.status == 409 and (live := await api.find(path_of(write.subject))):
                    self._learn(write, live)
                return False

        return await self._permit.send(write.subject.uid, deadline, call)

    def _learn(self, write: PatchStatus, answer: bytes) -> bool:
        """Return whether the answer is newer than the revision that the write was computed from."""
        owner, subject, live = self._permit.owner, write.subject, write.project(answer)
        logged = owner.view.kinds[subject.kind].get(subject.uid)
        newer = live.uid == subject.uid and live.revision > subject.revision
        if logged and newer:
            if live.revision > logged.revision:
                self._ahead[live.uid] = live
            owner.mark((live.uid,))
        return newer
