"""Creates, patches and deletes the objects other than pods that a saved plan asks for."""

import math
from collections.abc import Iterable
from typing import Literal

import structlog

from podwake.controllers.workflow.engine.cluster_state import (
    LaunchProblem,
    ObjectWrite,
    ResourceRef,
)
from podwake.controllers.workflow.launcher import STRICT, explain, is_temporary
from podwake.errors import ApiError, CallError
from podwake.kinds.api_json import JSON, MERGE
from podwake.kinds.paths import path
from podwake.runtime.api import Call, Outcome, Withheld, backoff

log = structlog.get_logger()

_METHODS: dict[str, Literal["PATCH", "DELETE"]] = {"patch": "PATCH", "delete": "DELETE"}


class WriteObject(Call, frozen=True, kw_only=True):
    request: ObjectWrite


class ObjectWrites:
    """Every path is in the workflow's namespace, whatever a plan asks."""

    def __init__(self, namespace: str) -> None:
        self.problems: dict[ResourceRef, LaunchProblem] = {}
        self._namespace = namespace
        self._wanted: dict[ResourceRef, ObjectWrite] = {}
        self._failures = 0
        self._retry_at = 0.0

    def follow(self, writes: Iterable[ObjectWrite]) -> None:
        self._wanted = {write.ref: write for write in writes}
        self.problems = {ref: why for ref, why in self.problems.items() if ref in self._wanted}

    def due_at(self) -> float:
        return self._retry_at if self._wanted else math.inf

    def calls(self, now: float) -> list[WriteObject]:
        return [*map(self._call, self._wanted.values())] if now >= self._retry_at else []

    def after(self, call: WriteObject, outcome: Outcome) -> bool:
        """Return whether the engine has something new to learn."""
        verb, ref, _ = call.request
        error, before = outcome.error, self.problems.get(ref)
        if isinstance(error, Withheld):
            return False
        status = error.status if isinstance(error, ApiError) else 0
        if error is None or status == 409 or (status == 404 and verb != "create"):
            del self._wanted[ref]  # the next pass reads the object as it now is
            self.problems.pop(ref, None)
            self._failures = 0
            return True
        final = isinstance(error, ApiError) and error.definite and not is_temporary(error)
        self.problems[ref] = LaunchProblem(explain(error), final)
        if final:
            del self._wanted[ref]
            where = {"namespace": self._namespace, "kind": ref.kind}
            log.warning("a workflow's write was refused", verb=verb, status=status, **where)
        else:
            self._failures += 1
            self._retry_at = outcome.ended_at + backoff(self._failures + 2)
        return self.problems[ref] != before

    def _call(self, write: ObjectWrite) -> WriteObject:
        verb, (kind, name, _), body = write
        if verb == "create":
            where = path(kind, self._namespace)
            return WriteObject(
                "POST", where, body, params=STRICT, request=write, expects=(CallError,)
            )
        where, as_ = path(kind, self._namespace, name), MERGE if verb == "patch" else JSON
        return WriteObject(_METHODS[verb], where, body, as_, request=write, expects=(CallError,))
