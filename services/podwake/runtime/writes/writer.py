"""Carries out one partition's writes."""

from collections.abc import Awaitable, Callable
from functools import partial

from podwake.errors import CallError
from podwake.kube.writable import WritableClient
from podwake.runtime.effects import (
    Call,
    CreatePods,
    DeletePods,
    Outcome,
    PatchStatus,
    Withheld,
    Write,
)
from podwake.runtime.writes.decisions import WriteDecisions
from podwake.runtime.writes.permit import Permit
from podwake.runtime.writes.pod_writes import PodWrites
from podwake.runtime.writes.status_writes import StatusWrites


class Writer:
    def __init__(self, permit: Permit) -> None:
        self.statuses = StatusWrites(permit)
        self.decisions = WriteDecisions(permit.owner)
        self._pods = PodWrites(permit)
        self._permit = permit
        self._owner = permit.owner

    def prepare(self, key: str, write: Write, deadline: float) -> Callable[[], Awaitable[Outcome]]:
        """Store the write's decision and intents. Return the function that sends it."""
        if not self._owner.may_write(key):
            return self._withhold
        decision = write.decision
        send: Callable[[], Awaitable[Outcome]]
        if isinstance(write, CreatePods):
            send, decision = self._pods.prepare_creations(key, write, deadline)
        elif isinstance(write, DeletePods):
            send = self._pods.prepare_deletions(key, write, deadline)
        else:
            send = partial(self._send, key, write, deadline)
        ended = self.decisions.record(key, decision) if decision else None

        async def send_with_next() -> Outcome:
            outcome = await send()
            if ended:
                ended(outcome)
            if outcome.error or not write.then:
                return outcome
            return await self.prepare(key, write.then, deadline)()

        return send_with_next

    async def _withhold(self) -> Outcome:
        now = self._permit.clock()
        return Outcome(None, Withheld(), now, now)

    async def _send(self, key: str, write: Write, deadline: float) -> Outcome:
        if write.commit_first:
            await self._owner.commit()
        clock = self._permit.clock
        began_at = clock()
        try:
            if isinstance(write, PatchStatus):
                return Outcome(await self.statuses.write(write, deadline), None, began_at, clock())
            assert isinstance(write, Call)
            answer = await self._permit.send(key, deadline, partial(_request, write))
            return Outcome(answer, None, began_at, clock())
        except CallError as error:
            return Outcome(None, error, began_at, clock())


async def _request(call: Call, api: WritableClient) -> bytes:
    return await api.request(
        call.method, call.path, call.body, params=call.params, content_type=call.content_type
    )
