"""Tells a missing grant from an API server that has just started.

A server accepts connections before it has loaded its roles, and until then RBAC denies every call,
in the same words as for a missing grant.
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from podwake.errors import ApiError, ApiOutage, Refusal, Unreachable
from podwake.kube.client import Client

T = TypeVar("T")

_PROBE_TIMEOUT = 3.0


async def confirm_denial(api: Client, call: Callable[[], Awaitable[T]]) -> T:
    """Make a call, and raise a denial by RBAC only if the server was ready before it was made.

    A denied call has had no effect, so it can be repeated. A server that is not ready is reported
    as a 429, the status that tells every caller to come back later.
    """
    try:
        return await call()
    except Refusal as error:
        if not error.denied_by_rbac:
            raise
    if not await _is_ready(api):
        text = "the API server is not ready, and denies calls until it has loaded its roles"
        raise ApiOutage(text, 429, "NotReady", "")
    return await call()


async def _is_ready(api: Client) -> bool:
    """The built-in roles let anyone read /readyz, so it is denied only until they are loaded."""
    try:
        await api.read("/readyz", timeout=_PROBE_TIMEOUT)
    except Unreachable:
        return False
    except ApiError as error:
        # Any other refusal comes from a proxy that does not serve this path.
        return isinstance(error, Refusal) and "cannot get path" not in error.message
    return True
