"""Who is calling. What a caller may see is decided in `explain.scoped`."""

from contextlib import suppress
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from podwake.console.reviews import ReviewedRights, Reviews
from podwake.errors import Denied, PodwakeError
from podwake.explain.scoped import Rights
from podwake.kube.reviews import User
from podwake.runtime.tokens import is_token, offered_token
from podwake.settings import Settings, is_loopback, variable

PROXY_SECRET = "X-Podwake-Proxy-Secret"
_GROUPS = "X-Forwarded-Groups"


class NotSignedIn(PodwakeError):
    """The request has no credentials that count."""


class Caller(NamedTuple):
    name: str
    """Its user name or, if it has none, its address. Capacity is shared among these."""
    rights: Rights | None = None
    """None if it sees everything."""


CALLER = web.RequestKey("caller", Caller)


def guard(settings: Settings, reviews: Reviews | None) -> Middleware:
    """Sets `request[CALLER]`, or raises. `reviews` turns on sign-in through Kubernetes."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        request[CALLER] = await _identify(request, settings, reviews)
        return await handler(request)

    return check


async def _identify(request: web.Request, settings: Settings, reviews: Reviews | None) -> Caller:
    offered, address = offered_token(request), request.remote or ""
    if reviews and (user := _from_proxy(request, settings)):
        return Caller(user.name, ReviewedRights(reviews, user))
    if settings.console_token and is_token(offered, settings.console_token):
        return Caller(address)
    if reviews:
        if offered and offered.isprintable() and (user := await reviews.user_of(offered, address)):
            return Caller(user.name, ReviewedRights(reviews, user))
        raise NotSignedIn(
            "the cluster does not accept this token: it may have expired, or be another cluster's"
            if offered
            else "sign in: give a Kubernetes token as a bearer token, or as the password"
        )
    if settings.console_token:
        raise NotSignedIn(
            "give the console's token as a bearer token, or as the password with any user name"
        )
    # With no token set, checking Host is the only defence against DNS rebinding.
    with suppress(ValueError):
        if is_loopback(request.url.host or ""):
            return Caller(address)
    raise Denied(f"open the console as localhost, or set {variable('console_token')}")


def _from_proxy(request: web.Request, settings: Settings) -> User | None:
    """The user that a single-sign-on proxy vouches for. None without the proxy's secret."""
    secret, header = settings.console_proxy_secret, settings.console_proxy_user_header
    proofs = request.headers.get(PROXY_SECRET, ""), offered_token(request)
    if not secret or not any(is_token(proof, secret) for proof in proofs):
        return None
    # Of two such headers, one is the client's own.
    names, prefix = request.headers.getall(header, []), settings.console_proxy_prefix
    if len(names) != 1 or not names[0] or not _ordinary(prefix + names[0]):
        raise NotSignedIn(f"the proxy must name one user in {header}, and no system: user")
    listed = map(str.strip, ",".join(request.headers.getall(_GROUPS, [])).split(","))
    groups = sorted({prefix + group for group in listed if group and _ordinary(prefix + group)})
    return User(prefix + names[0], (*groups, "system:authenticated"))


def _ordinary(name: str) -> bool:
    """Anyone who can name a group at the identity provider could otherwise be system:masters."""
    return name.isprintable() and not name.startswith("system:")
