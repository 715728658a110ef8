"""Asks a podwake server. It uses only the standard library, which imports quickly."""

import http.client
from collections.abc import Callable
from typing import Any
from urllib import request
from urllib.parse import urlencode, urlsplit

import msgspec

from podwake.errors import PodwakeError
from podwake.explain import wire
from podwake.settings import is_loopback

_TIMEOUT = 120


def normalized(url: str) -> str:
    """Without a scheme it is https, or http on loopback."""
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("", "http", "https") or parts.query or "@" in url:
        raise PodwakeError("give the server as a URL such as https://podwake.example.com")
    scheme = parts.scheme or ("http" if is_loopback(host) else "https")
    path = parts.path.rstrip("/").removesuffix(wire.PREFIX)
    return f"{scheme}://{parts.netloc.lower()}{path}"


def is_private(url: str) -> bool:
    """Whether what is sent there is safe from others on the network."""
    return url.startswith("https://") or is_loopback(urlsplit(url).hostname or "")


class Server:
    def __init__(self, url: str, token: Callable[[], str], how_to_sign_in: str) -> None:
        self.url, self._token, self._how_to_sign_in = url, token, how_to_sign_in
        self.narrowed = False
        """Whether an answer about every namespace had only those that the caller may see."""
        # With no handler for redirects, the token goes nowhere else.
        self._opener = request.OpenerDirector()
        secure = url.startswith("https://")
        self._opener.add_handler(request.HTTPSHandler() if secure else request.HTTPHandler())
        if not is_loopback(urlsplit(url).hostname or ""):
            self._opener.add_handler(request.ProxyHandler())

    def get(self, name: str, answer_type: Any, *parameters: msgspec.Struct) -> Any:
        query = urlencode(wire.to_parameters(*parameters), errors="replace")
        call = request.Request(f"{self.url}{wire.PREFIX}/{name}?{query}")
        if token := self._token():
            if not (token.isascii() and token.isprintable()):
                raise PodwakeError("the token has characters that a header cannot hold")
            call.add_header("Authorization", f"Bearer {token}")
        try:
            with self._opener.open(call, timeout=_TIMEOUT) as response:
                status, body = response.status, response.read()
                self.narrowed |= wire.NARROWED in response.headers
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise PodwakeError(f"cannot reach podwake at {self.url} ({cause})") from None
        try:
            if status == 200:
                return msgspec.json.decode(body, type=answer_type)
            text = msgspec.json.decode(body, type=wire.Failure).error
        except msgspec.DecodeError:
            raise PodwakeError(f"{self.url} {_not_an_answer(status)}") from None
        raise PodwakeError(f"{text}; {self._how_to_sign_in}" if status == 401 else text)


def _not_an_answer(status: int) -> str:
    if 300 <= status < 400:
        return "answered with a redirect, which is not followed: give the API's own URL"
    return f"answered {status}, but not as podwake's API of this version does: check the URL"
