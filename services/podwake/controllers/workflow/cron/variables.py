"""The `cronworkflow.*` variables of `when` and `stopStrategy`."""

import re
from datetime import datetime

from podwake.controllers.workflow.cron.spec import CronStatus
from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.spec import Json
from podwake.controllers.workflow.engine.substitution import Scope, Unresolved, as_text

_TAG = re.compile(r"\{\{ *cronworkflow\.([^{} ]*) *\}\}")


class Variables:
    def __init__(self, metadata: Json, status: CronStatus, now: float) -> None:
        fields = {name: metadata[name] for name in ("name", "namespace", "labels", "annotations")}
        fields |= {"succeeded": status.succeeded, "failed": status.failed}
        last = status.last_scheduled_time
        self._texts = {name: as_text(value) for name, value in fields.items()}
        self._texts["lastScheduledTime"] = last or ""
        for part in "labels", "annotations":
            self._texts |= {f"{part}.{key}": value for key, value in metadata[part].items()}
            self._texts[f"{part}.json"] = self._texts[part]
        fields["lastScheduledTime"] = datetime.fromisoformat(last) if last else None
        self.scope = Scope(lambda name: None, now, {"cronworkflow": fields})

    def text(self, text: str) -> str:
        return _TAG.sub(self._replace, self.scope.text(text))

    def _replace(self, tag: re.Match[str]) -> str:
        if (value := self._texts.get(tag[1])) is None:
            raise Unresolved(f"cronworkflow.{tag[1]}")
        meter.charge(len(value))
        return value
