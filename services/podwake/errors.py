"""The errors that reach a user. Their text is one line, and never holds a secret.

A running service treats an error by its kind:

- An `Outage` affects every object, and is waited out.
- A `Refusal` concerns one call. Only the key that made the call backs off.
- Any other error while working on a key is a fault in that key's object, which is set aside.
"""

import re
from collections.abc import Sequence

_DENIED_BY_RBAC = re.compile(r'\S+( "[^"]*")? is forbidden: User "[^"]*" cannot \w+ resource')


class PodwakeError(Exception):
    """Names a cause and its fix."""


class Denied(PodwakeError):
    """The caller may not see this. The text is the same whether or not anything is there."""


class TooLarge(PodwakeError):
    """An answer would pass a limit on size or time."""


class OtherCluster(PodwakeError):
    """The history that was asked is not that of the cluster that was meant."""


class CallError(PodwakeError):
    """A call to a server failed."""

    retry_after: float = 0
    """How many seconds the server asked us to wait."""


class Outage(CallError):
    """A server cannot be used just now. It fails a start; a running service waits it out."""


class Unreachable(Outage):
    """The API server gave no answer, so a write may or may not have landed."""


class ApiError(CallError):
    """The API server answered with an error.

    `message` can quote an object's content, so send it only back to the cluster.
    """

    def __init__(
        self, text: str, status: int, reason: str, message: str, causes: Sequence[str] = ()
    ) -> None:
        super().__init__(text)
        self.status = status
        self.reason = reason
        self.message = message
        self.causes = causes

    @property
    def definite(self) -> bool:
        """Whether the call certainly had no effect."""
        return self.status < 500 and self.status != 408

    @property
    def outdated(self) -> bool:
        """Whether the object that a write was meant for is gone, or has changed."""
        return self.status in (404, 409)

    @property
    def denied_by_rbac(self) -> bool:
        return bool(_DENIED_BY_RBAC.match(self.message))


class Refusal(ApiError):
    """The API server works, and rejects this call: a conflict, a quota or a policy, for example."""


class ApiOutage(ApiError, Outage):
    """The API server is failing, throttling us, or does not accept our credentials."""
