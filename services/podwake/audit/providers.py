"""The two forms in which a provider rewrites an audit event, turned back into one."""

import msgspec
from msgspec import Raw, Struct

from podwake.audit.event import NO_BODY, Event, ObjectRef, Status, Time, User, body

_HTTP_OF_GRPC = {0: 200, 2: 500, 4: 504, 5: 404, 7: 403, 8: 429, 10: 409, 13: 500, 14: 503, 16: 401}


class _Authentication(Struct):
    principalEmail: str = ""


class _RequestMetadata(Struct):
    callerSuppliedUserAgent: str = ""


class _GrpcStatus(Struct):
    code: int = 0


class _AuditLog(Struct):
    serviceName: str = ""
    methodName: str = ""
    resourceName: str = ""
    authenticationInfo: _Authentication = msgspec.field(default_factory=_Authentication)
    requestMetadata: _RequestMetadata = msgspec.field(default_factory=_RequestMetadata)
    status: _GrpcStatus = msgspec.field(default_factory=_GrpcStatus)
    request: Raw = NO_BODY
    response: Raw = NO_BODY


class _Operation(Struct):
    last: bool = False


class _Resource(Struct):
    labels: dict[str, str] = {}


class LogEntry(Struct):
    """GKE's entry in Cloud Logging."""

    protoPayload: _AuditLog
    timestamp: Time
    resource: _Resource = msgspec.field(default_factory=_Resource)
    operation: _Operation | None = None

    @property
    def cluster(self) -> str:
        parts = map(self.resource.labels.get, ("project_id", "location", "cluster_name"))
        return "/".join(filter(None, parts))

    def event(self) -> Event | None:
        """None if it is about another of Google's services."""
        log = self.protoPayload
        if log.serviceName != "k8s.io":
            return None
        status = Status(_HTTP_OF_GRPC.get(log.status.code, 400))
        if log.status.code and (answer := body(log.response, Status)) and answer.code >= 400:
            status = answer
        return Event(
            stage="ResponseStarted"
            if self.operation and not self.operation.last
            else "ResponseComplete",
            verb=log.methodName.rpartition(".")[2],
            user=User(log.authenticationInfo.principalEmail),
            userAgent=log.requestMetadata.callerSuppliedUserAgent,
            objectRef=_object_ref(log.resourceName),
            responseStatus=status,
            requestObject=log.request,
            responseObject=log.response,
            stageTimestamp=self.timestamp,
        )


def _object_ref(path: str) -> ObjectRef:
    """From a path such as core/v1/namespaces/shop/pods/web-0/eviction."""
    group, _, *rest = *path.split("/"), ""
    namespace = ""
    if len(rest) > 3 and rest[0] == "namespaces":
        _, namespace, *rest = rest
    resource, name, subresource, *_ = *rest, "", "", ""
    return ObjectRef("" if group == "core" else group, resource, subresource, namespace, name)


class AksAuditRow(Struct):
    """A row of the table AKSAudit or AKSAuditAdmin."""

    Stage: str
    Verb: str
    StageReceivedTime: Time
    RequestReceivedTime: Time | None = None
    RequestUri: str | None = None
    UserAgent: str | None = None
    user: Raw = msgspec.field(default=NO_BODY, name="User")
    object_ref: Raw = msgspec.field(default=NO_BODY, name="ObjectRef")
    ResponseStatus: Raw = NO_BODY
    RequestObject: Raw = NO_BODY
    ResponseObject: Raw = NO_BODY

    def event(self) -> Event:
        return Event(
            stage=self.Stage,
            verb=self.Verb,
            requestURI=self.RequestUri,
            user=body(unquoted(self.user), User),
            userAgent=self.UserAgent or "",
            objectRef=body(unquoted(self.object_ref), ObjectRef),
            responseStatus=body(unquoted(self.ResponseStatus), Status),
            requestObject=unquoted(self.RequestObject),
            responseObject=unquoted(self.ResponseObject),
            requestReceivedTimestamp=self.RequestReceivedTime,
            stageTimestamp=self.StageReceivedTime,
        )


def unquoted(raw: Raw) -> Raw:
    """Providers give nested JSON either as it is, or as a string."""
    return Raw(msgspec.json.decode(raw, type=str)) if bytes(memoryview(raw)[:1]) == b'"' else raw
