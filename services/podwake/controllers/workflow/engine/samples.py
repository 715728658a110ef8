"""What a pass reports for a workflow's `metrics`."""

from typing import Literal, NamedTuple


class Sample(NamedTuple):
    name: str
    labels: tuple[tuple[str, str], ...]
    operation: Literal["set", "add", "observe", "since"]
    """With `since`, the value is a time, and the series shows the seconds that have passed."""
    value: float
    help: str = ""
    buckets: tuple[float, ...] = ()
