"""Chooses the proxy for the API server by kubectl's rules, and connects through it."""

import asyncio
import socket
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy

from podwake.errors import PodwakeError

_SOCKS = ("socks5://", "socks5h://")


def choose(server: str, proxy_url: str | None, env: Mapping[str, str]) -> str | None:
    """The kubeconfig's `proxy-url` if it has one, or else what the environment says."""
    if proxy_url:
        return _checked(proxy_url, "the kubeconfig's proxy-url")
    url = urlsplit(server)
    variable = f"{url.scheme.upper()}_PROXY"
    proxy = env.get(variable) or env.get(variable.lower())
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    no_proxy = (env.get("NO_PROXY") or env.get("no_proxy") or "").lower().split(",")
    if not proxy or _is_loopback(host) or any(_covers(n.strip(), host, port) for n in no_proxy):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", variable)


def connector(proxy: str | None) -> aiohttp.TCPConnector:
    """aiohttp takes an HTTP proxy with each request, but SOCKS needs a connector of its own."""
    if proxy and proxy.startswith(_SOCKS):
        return _SocksConnector(proxy)
    return aiohttp.TCPConnector(limit=0)


def for_request(proxy: str | None) -> str | None:
    """The `proxy` argument of a request that is sent through `connector(proxy)`."""
    return None if proxy and proxy.startswith(_SOCKS) else proxy


def _checked(proxy: str, source: str) -> str:
    with suppress(ValueError):
        url = urlsplit(proxy)
        if url.scheme in ("http", "https", "socks5", "socks5h") and url.hostname and url.port != 0:
            return url.geturl()
    # The URL is not quoted, since it can hold a password.
    raise PodwakeError(f"{source} must be http://, https:// or socks5://, then HOST:PORT")


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the server. Like Go, this ignores a malformed entry."""
    if entry == "*":
        return True
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    try:
        parts = urlsplit(f"//{entry}")
        if not parts.hostname or parts.path or parts.port not in (None, port):
            return False
    except ValueError:
        return False
    with suppress(ValueError):
        address = ip_address(host)
        return parts.hostname == str(address)
    # example.com covers itself and its subdomains; .example.com and *.example.com only the latter.
    domain = parts.hostname.removeprefix("*")
    return host == domain or host.endswith(domain if domain.startswith(".") else f".{domain}")


class _NoResolver(AbstractResolver):
    """Leaves the server's name for the proxy to resolve: often only the proxy can."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [ResolveResult(hostname=host, host=host, port=port, family=family, proto=0, flags=0)]

    async def close(self) -> None:
        """There is nothing to release."""


class _SocksConnector(aiohttp.TCPConnector):
    """The aiohttp-socks package does the same, but ignores `tls-server-name`."""

    def __init__(self, proxy: str) -> None:
        super().__init__(limit=0, resolver=_NoResolver())
        url = urlsplit(proxy)
        login = unquote(url.username or ""), unquote(url.password or "")
        self._socks = Proxy(ProxyType.SOCKS5, url.hostname or "", url.port or 1080, *login, True)

    async def _wrap_create_connection(
        self, *args: Any, req: aiohttp.ClientRequest, **options: Any
    ) -> Any:
        tls: dict[str, Any] = {name: options.get(name) for name in ("ssl", "server_hostname")}
        try:
            tunnel = await self._socks.connect(req.url.raw_host or "", req.url.port or 443)
            return await asyncio.get_running_loop().create_connection(*args, sock=tunnel, **tls)
        except (ProxyError, OSError) as error:
            raise aiohttp.ClientProxyConnectionError(req.connection_key, OSError(error)) from error
