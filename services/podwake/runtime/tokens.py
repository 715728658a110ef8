"""The shared secret in an HTTP request."""

import hmac

from aiohttp import BasicAuth, web


def offered_token(request: web.Request) -> str:
    """A bearer token, or the password of basic authentication. Empty if there is neither."""
    header = request.headers.get("Authorization", "")
    scheme, _, given = header.partition(" ")
    if scheme.lower() == "bearer":
        return given
    try:
        return str(BasicAuth.decode(header, "utf-8").password)
    except ValueError:
        return ""


def is_token(offered: str, token: str) -> bool:
    """Takes the same time wherever the two differ."""
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())
