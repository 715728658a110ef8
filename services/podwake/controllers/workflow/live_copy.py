"""The whole of an object that podwake runs, read from the API server. The log holds too little."""

import msgspec

from podwake.controllers.workflow.engine.names import awaits_artifact_gc
from podwake.kinds.api_json import Json
from podwake.kinds.base import INSTANCE_LABEL, Object
from podwake.kinds.paths import path_of
from podwake.runtime.api import Get, Outcome

CONFIRMATION_LASTS = 1.0
"""A launch is made only this soon after the API server has shown its owner unchanged."""


class Load(Get, frozen=True, kw_only=True):
    logged: int
    """The revision that the log showed when the read was asked for."""


class LiveCopy:
    def __init__(self, subject: Object, instance: str) -> None:
        self.copy: Json | None = None
        """The object as last seen. A stale one does no harm, as a write from it is refused."""
        self.revision = 0
        """The latest that has been seen."""
        self.confirmed_at = 0.0
        """When the API server last showed that revision to be current."""
        self.path = path_of(subject)
        self._subject = subject
        self._instance = instance

    def distrust(self) -> None:
        self.copy, self.revision = None, 0

    def load(self, logged: int) -> Load:
        return Load(self.path, logged=logged)

    def loaded(self, load: Load, outcome: Outcome) -> None:
        if not outcome.error:
            self.adopt(outcome)
            self.revision = max(self.revision, load.logged)

    def adopt(self, outcome: Outcome) -> None:
        """Keep the object in an answer, if it is still podwake's to run."""
        self.copy, self.confirmed_at = None, outcome.ended_at
        if outcome.result is None:
            return
        live = msgspec.json.decode(outcome.result)
        meta = live["metadata"]
        self.revision = int(meta["resourceVersion"])
        ours = meta.get("labels", {}).get(INSTANCE_LABEL, "") == self._instance
        wanted = "deletionTimestamp" not in meta or awaits_artifact_gc(meta)
        if ours and meta["uid"] == self._subject.uid and wanted:
            self.copy = live
