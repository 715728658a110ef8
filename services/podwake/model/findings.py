"""What a controller reports when the cluster disagrees with it."""

from typing import NamedTuple

from podwake.kinds.base import Object


class Finding(NamedTuple):
    """It opens once a controller has reported it without a break for `after` seconds.

    By default that is the `finding_after` setting. The summary holds allowlisted facts only.
    """

    subject: Object
    rule: str
    summary: str
    after: float | None = None
