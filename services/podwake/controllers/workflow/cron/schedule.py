"""The times at which a CronWorkflow is due, as Unix seconds."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile

from cronsim import CronSim, CronSimError

from podwake.controllers.workflow.engine import meter, times
from podwake.controllers.workflow.engine.errors import Invalid

_NAMED = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_ZONED = re.compile(r"(?:CRON_)?TZ=(\S+)\s+(.*)", re.DOTALL)
_LONGEST = 512


class Schedule:
    def __init__(self, text: str, zone: str) -> None:
        if len(text) > _LONGEST:
            raise Invalid(f"a schedule is longer than {_LONGEST} characters")
        self._text, self._every = text, 0
        expression = text.strip()
        if zoned := _ZONED.fullmatch(expression):
            zone, expression = zoned.groups()
        try:
            self._zone = times.time_zone(zone)
        except ValueError as error:
            raise Invalid(str(error)) from None
        if expression.startswith("@every "):
            interval = expression.removeprefix("@every").strip()
            self._every = max(1, int(times.parse_duration(interval, "@every")))
            return
        fields = _NAMED.get(expression, expression).replace("?", "*").split()
        if len(fields) != 5:
            raise Invalid(f"the schedule '{text}' does not have 5 fields")
        # If both kinds of day are restricted, either will do. To Argo `*/2` is a restriction, and
        # to cronsim it is not.
        for index, whole in (2, "1-31"), (4, "0-6"):
            fields[index] = re.sub(r"^\*(?=/(?!1$))", whole, fields[index])
        self._expression = " ".join(fields)

    def next_after(self, time: float) -> float:
        return next(self._after(time), math.inf)

    def latest(self, after: float, until: float) -> int | None:
        """The last time in that span. A long span is searched from its end."""
        for power in count():
            start = max(after, until - 8**power)
            if found := list(takewhile(lambda at: at <= until, self._after(start))):
                return found[-1]
            if start == after:
                break
        return None

    def _after(self, time: float) -> Iterator[int]:
        if self._every:
            yield from count((int(time) // self._every + 1) * self._every, self._every)
        try:
            for local in CronSim(self._expression, datetime.fromtimestamp(time, self._zone)):
                meter.tick()
                # In the hour that is repeated in autumn, it begins with that hour's first pass.
                if local.timestamp() > time:
                    yield int(local.timestamp())
        except CronSimError as error:
            raise Invalid(f"the schedule '{self._text}' is malformed: {error}") from None
