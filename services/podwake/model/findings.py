"""What a controller reports when the cluster disagrees with it."""

from typing import NamedTuple

from podwake.kinds.base import Object


class Finding(NamedTuple):
    """A disagreement between the cluster and a controller's rules.

    It opens once the controller has reported it without a break for `after` seconds, which defaults
    to the `finding_after` setting. `summary` is stored, so it may quote only fields that the log
    holds.
    """

    subject: Object
    rule: str
    summary: str
    after: float | None = None
