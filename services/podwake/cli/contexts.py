"""Which cluster a kubeconfig context is, and which podwake server the user has tied to it."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from podwake.errors import PodwakeError
from podwake.kube import credentials
from podwake.kube.kubeconfig import Choice
from podwake.settings import Settings

if TYPE_CHECKING:
    from podwake.kube.credentials import Credentials

NO_CONTEXT = "none"
_ASK_WITHIN = 3.0
_REMEMBER_UID = 3600


class Tie(msgspec.Struct):
    server: str
    cluster: str
    """The UID of the cluster whose history the server had when it was tied."""


class KubeContext:
    def __init__(self, settings: Settings, choice: Choice) -> None:
        self.name = choice.context or "in-cluster"
        self._source, self._choice = (settings.kubeconfig or None, choice.context), choice
        self._credentials: tuple[float, Credentials] | None = None

    @classmethod
    def of(cls, settings: Settings) -> "KubeContext | None":
        """The one that kubectl would use. Only one that was asked for by name has to exist."""
        if settings.context == NO_CONTEXT:
            return None
        try:
            choice = credentials.find(settings.kubeconfig or None, settings.context or None)
        except PodwakeError:
            if settings.context:
                raise
            return None
        return cls(settings, choice)

    def tie(self) -> Tie | None:
        return _read_ties().get(self._key())

    def set_tie(self, tie: Tie | None) -> None:
        ties = {key: one for key, one in _read_ties().items() if key != self._key()}
        text = msgspec.json.format(msgspec.json.encode(ties | ({self._key(): tie} if tie else {})))
        try:
            _write(_ties_file(), text)
        except OSError as error:
            raise PodwakeError(f"cannot write {_ties_file()} ({error.strerror})") from None

    def token(self) -> str:
        """Empty if its user has none, as with a client certificate."""
        if self._credentials is None or time.monotonic() > self._credentials[0]:
            loaded = credentials.load(*self._source)
            self._credentials = time.monotonic() + loaded.lasts, loaded
        scheme, _, token = (self._credentials[1].authorization or "").partition(" ")
        return token if scheme == "Bearer" else ""

    def uid(self) -> str:
        """Its cluster's. Raises if the API server does not tell.

        It is remembered only under an authority's certificate, since without one an address such
        as `kubectl proxy`'s stands for one cluster after another.
        """
        if not (authority := self._authority()):
            return self._ask_uid()
        key = _digest(authority + repr((self._choice.cluster, self._choice.user)).encode())
        file = _directory("XDG_CACHE_HOME", ".cache") / "clusters" / key
        with suppress(OSError):
            if 0 <= time.time() - file.stat().st_mtime < _REMEMBER_UID:
                return file.read_text()
        uid = self._ask_uid()
        with suppress(OSError):
            _write(file, uid.encode())
        return uid

    def _ask_uid(self) -> str:
        import asyncio

        from podwake.kube.client import Client

        async def ask() -> str:
            async with Client(*self._source) as api:
                found = await api.read("/api/v1/namespaces/kube-system", timeout=_ASK_WITHIN)
                return str(msgspec.json.decode(found)["metadata"]["uid"])

        try:
            return asyncio.run(ask())
        except (msgspec.DecodeError, LookupError, TypeError):
            raise PodwakeError("its server does not answer as an API server does") from None

    def _key(self) -> str:
        """A name alone would also match another kubeconfig's `default`, or a rebuilt cluster."""
        return f"{self.name} {self._choice.cluster['server']} {_digest(self._authority())[:16]}"

    def _authority(self) -> bytes:
        cluster = self._choice.cluster
        with suppress(KeyError, OSError):
            inline = cluster.get("certificate-authority-data")
            return (
                str(inline).encode()
                if inline
                else Path(cluster["certificate-authority"]).read_bytes()
            )
        return b""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _directory(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or os.path.expanduser(f"~/{default}"), "podwake")


def _ties_file() -> Path:
    return _directory("XDG_CONFIG_HOME", ".config") / "servers.json"


def _read_ties() -> dict[str, Tie]:
    try:
        return msgspec.json.decode(_ties_file().read_bytes(), type=dict[str, Tie])
    except OSError:
        return {}
    except msgspec.DecodeError as error:
        raise PodwakeError(f"cannot read {_ties_file()} ({error}): mend or remove it") from None


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.{os.getpid()}")
    draft.write_bytes(data)
    draft.replace(file)
