"""`volumeClaimTemplates` and `volumeClaimGC`."""

from typing import Literal

from podwake.controllers.workflow.engine.spec.base import Json, SpecStruct


class ClaimMetadata(SpecStruct):
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class ClaimTemplate(SpecStruct):
    """Tools write it as a whole PersistentVolumeClaim, but only `metadata` and `spec` matter."""

    metadata: ClaimMetadata
    spec: Json
    api_version: str = ""
    kind: str = ""
    status: Json = {}


class ClaimGC(SpecStruct):
    strategy: Literal["", "OnWorkflowSuccess", "OnWorkflowCompletion"] = ""
