"""The kinds of template, besides `container` and `script`, that run as a pod."""

from typing import Literal

from podwake.controllers.workflow.engine.spec.artifacts import Artifact, Header
from podwake.controllers.workflow.engine.spec.base import Count, Json, KeyRef, Number, SpecStruct


class SetRetry(SpecStruct):
    retries: Number = 0
    duration: str = ""


class ContainerSet(SpecStruct):
    containers: list[Json]
    volume_mounts: list[Json] = []
    retry_strategy: SetRetry | None = None


class ManifestFrom(SpecStruct):
    artifact: Artifact


class Resource(SpecStruct):
    action: str
    manifest: str = ""
    manifest_from: ManifestFrom | None = None
    merge_strategy: Literal["", "strategic", "merge", "json"] = ""
    set_owner_reference: bool = False
    success_condition: str = ""
    failure_condition: str = ""
    flags: list[str] = []


class HeaderSource(SpecStruct):
    secret_key_ref: KeyRef


class RequestHeader(Header):
    value_from: HeaderSource | None = None


class BodySource(SpecStruct):
    bytes: str = ""


class Http(SpecStruct):
    url: str
    method: str = ""
    headers: list[RequestHeader] = []
    timeout_seconds: Count = 30
    success_condition: str = ""
    body: str = ""
    body_from: BodySource | None = None
    insecure_skip_verify: bool = False


class Executor(SpecStruct):
    service_account_name: str = ""
