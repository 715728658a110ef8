"""Who may read the console."""

from contextlib import suppress
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from podwake.runtime.tokens import is_token, offered_token


def loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guard(token: str) -> Middleware:
    """With no token set, checking Host is the only defence against DNS rebinding."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if token and not is_token(offered_token(request), token):
            raise web.HTTPUnauthorized(
                text="Give the console's token as the password, with any user name.\n",
                headers={"WWW-Authenticate": 'Basic realm="podwake", charset="UTF-8"'},
            )
        if not token and not _local(request):
            raise web.HTTPForbidden(
                text="Open the console as localhost, or set PODWAKE_CONSOLE_TOKEN.\n"
            )
        return await handler(request)

    return check


def _local(request: web.Request) -> bool:
    with suppress(ValueError):
        return loopback(request.url.host or "")
    return False
