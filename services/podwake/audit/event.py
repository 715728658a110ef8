"""An audit event, and the allowlist that reduces it to a `Call`."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, TypeVar
from urllib.parse import parse_qs

import msgspec
from msgspec import Meta, Raw, Struct

from podwake.kinds.declaration import Scope
from podwake.kinds.event import Event as EventRecord
from podwake.kinds.pod import POD
from podwake.kinds.registry import KINDS
from podwake.kinds.workflow import Workflow
from podwake.model.audit import DELETING, Call, Verb

Time = Annotated[datetime, Meta(tz=True)]
NO_BODY = Raw(b"null")
S = TypeVar("S")

_KINDS = {(k.group, k.plural): k for k in KINDS.values() if k.record is not EventRecord}
_VERBS: dict[tuple[str, str], Verb] = {
    ("create", ""): "create",
    ("update", ""): "update",
    ("patch", ""): "patch",
    ("update", "scale"): "scale",
    ("patch", "scale"): "scale",
    ("delete", ""): "delete",
    ("deletecollection", ""): "deletecollection",
    ("create", "eviction"): "evict",
}
"""By the API's verb and subresource. Reads and status writes explain nothing."""
_NAME = re.compile(r"[-.:\w]{0,253}", re.ASCII)
_BUDGET = re.compile(r"The disruption budget ([-.a-z0-9]{1,253}) ")
_LONGEST_TEXT = 256


class User(Struct, gc=False):
    username: str = ""


class ObjectRef(Struct, gc=False):
    """Its `uid` is left out: that is copied from the request, and not checked for an eviction."""

    apiGroup: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class _StatusCause(Struct):
    reason: str = ""
    message: str = ""


class _Details(Struct):
    uid: str = ""
    causes: list[_StatusCause] = []


class Status(Struct):
    code: Annotated[int, Meta(ge=0, le=999)] = 0
    details: _Details | None = None


class Event(Struct, kw_only=True):
    """audit.k8s.io/v1 Event. Bodies stay undecoded unless the call is kept."""

    stage: str = ""
    verb: str = ""
    requestURI: str | None = None
    """None if the provider drops it."""
    user: User | None = None
    impersonatedUser: User | None = None
    userAgent: str = ""
    objectRef: ObjectRef | None = None
    responseStatus: Status | None = None
    requestObject: Raw = NO_BODY
    responseObject: Raw = NO_BODY
    requestReceivedTimestamp: Time | None = None
    stageTimestamp: Time | None = None


class _Metadata(Struct):
    name: str = ""
    uid: str = ""
    resourceVersion: str = ""


class _Response(Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    details: _Metadata = msgspec.field(default_factory=_Metadata)


class _DeleteOptions(Struct):
    """Also reads an Eviction, which holds its options in a field."""

    dryRun: list[str] | None = None
    preconditions: _Metadata | None = None
    deleteOptions: "_DeleteOptions | None" = None


def body(raw: Raw, shape: type[S]) -> S | None:
    """None if it was not logged, or was replaced by a note that it is too large."""
    if raw is not NO_BODY:
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(raw, type=shape, strict=False)
    return None


def project(event: Event, done_at: float, cluster: str) -> Call | None:
    """The call, if it can explain a change or is a refused eviction."""
    ref, status = event.objectRef, event.responseStatus
    if ref is None or (verb := _VERBS.get((event.verb, ref.subresource))) is None:
        return None
    kind = _KINDS.get((ref.apiGroup, ref.resource))
    if kind is None or status is None or event.stage not in ("ResponseComplete", "Panic"):
        return None
    if not _matters(kind.name, verb, status.code):
        return None
    query = parse_qs((event.requestURI or "").partition("?")[2])
    options = body(event.requestObject, _DeleteOptions) if verb in DELETING else None
    # Given options in its body, a deletion ignores those in its URL.
    if "dryRun" in query and (options is None or verb == "evict"):
        return None
    options = (options.deleteOptions if verb == "evict" else options) if options else None
    if options and options.dryRun:
        return None
    target = _target(event, status, options) if verb != "deletecollection" else _Metadata()
    name = ref.name or target.name  # with generateName, only the response has it
    namespace = ref.namespace if kind.scope is Scope.NAMESPACED else ""
    if not all(map(_NAME.fullmatch, (namespace, name, target.uid))):
        return None
    if not name and verb != "deletecollection":
        return None
    selectors = event.requestURI is None or "labelSelector" in query or "fieldSelector" in query
    received = event.requestReceivedTimestamp
    revision = target.resourceVersion
    return Call(
        at=min(received.timestamp(), done_at) if received else done_at,
        done_at=done_at,
        verb=verb,
        kind=kind.name,
        namespace=namespace,
        name=name,
        uid=target.uid,
        revision=int(revision) if revision.isdecimal() and len(revision) < 19 else 0,
        selective=verb == "deletecollection" and selectors,
        username=_username(event.user),
        impersonated=_username(event.impersonatedUser),
        user_agent=event.userAgent[:_LONGEST_TEXT],
        code=status.code,
        budget=_refusing_budget(status),
        cluster=cluster,
    )


def _matters(kind: str, verb: Verb, code: int) -> bool:
    if verb == "evict":
        return kind == POD and code >= 200 and code not in (401, 404)
    if verb in DELETING:
        return 200 <= code < 300 or code >= 500  # one that timed out may have had its effect
    # A Workflow has no status subresource, so its updates are its controller's status writes.
    return 200 <= code < 300 and kind != POD and (kind, verb) != (Workflow.kind, "update")


def _target(event: Event, status: Status, options: _DeleteOptions | None) -> _Metadata:
    """The object's identity, from whatever the API server has vouched for."""
    if status.code >= 300:
        return _Metadata()
    response = body(event.responseObject, _Response) or _Response()
    uids = (
        response.metadata.uid,
        response.details.uid,
        status.details.uid if status.details else "",
        options.preconditions.uid if options and options.preconditions else "",
    )
    return msgspec.structs.replace(response.metadata, uid=next(filter(None, uids), ""))


def _username(user: User | None) -> str:
    return user.username[:_LONGEST_TEXT] if user else ""


def _refusing_budget(status: Status) -> str:
    for cause in status.details.causes if status.details else ():
        if cause.reason == "DisruptionBudget" and (named := _BUDGET.match(cause.message)):
            return named[1]
    return ""
