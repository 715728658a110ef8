"""The artifact repository, and the keys of artifacts in it."""

import posixpath
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec import structs

from podwake.controllers.workflow.engine import argo_config, meter, names, yaml_text
from podwake.controllers.workflow.engine.cluster_state import ClusterState, ResourceRef
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec import Json, parse
from podwake.controllers.workflow.engine.spec.artifacts import (
    PLACES,
    S3,
    Artifactory,
    Bucket,
    Gcs,
    HttpLocation,
    Location,
    RepositoryRef,
)
from podwake.controllers.workflow.engine.substitution import Scope

L = TypeVar("L", bound=Location)

_STATUS = "artifactRepositoryRef"
_SETTINGS = "artifactRepository"
DEFAULT_CONFIG_MAP = "artifact-repositories"
_DEFAULT_KEY_FORMAT = "{{workflow.name}}/{{pod.name}}"


class Repository:
    """It is copied into the workflow's status, so that later edits do not move its artifacts."""

    def __init__(
        self, ref: RepositoryRef | None, namespace: str, status: Json, cluster: ClusterState
    ) -> None:
        self._ref, self._namespace, self._status, self._cluster = ref, namespace, status, cluster

    def freeze(self, under_way: bool) -> None:
        """A faulty default is an error only for the steps that need it.

        A workflow that 0.1.0 started has no repository. It is given none, since `archiveLogs` would
        make its remaining steps need a Secret that its namespace may lack.
        """
        if self._ref:
            self.location  # noqa: B018
        elif _STATUS not in self._status and not under_way:
            self._status[_STATUS] = {"default": True}
            with suppress(Invalid):
                self.location  # noqa: B018

    @meter.cached_property
    def location(self) -> Location:
        stored = self._status.get(_STATUS) or {}
        if _SETTINGS not in stored:
            stored = self._find()
        location = parse(stored[_SETTINGS], Location, _SETTINGS)
        if len(location.kinds) > 1 or not isinstance(location.place, Bucket | None):
            raise Invalid(f"{_SETTINGS} must be one of s3, gcs, azure and oss")
        self._status[_STATUS] = stored
        return location

    @property
    def archives_logs(self) -> bool:
        return bool(((self._status.get(_STATUS) or {}).get(_SETTINGS) or {}).get("archiveLogs"))

    def folder(self, scope: Scope) -> Location:
        """Where a pod's outputs go. It has only a key, which is how Argo records them."""
        place = self._place()
        prefix = place.key_prefix if isinstance(place, S3) else ""
        key = scope.text(place.key_format or posixpath.join(prefix, _DEFAULT_KEY_FORMAT))
        return Location(**{self.location.kinds[0]: type(place)(key=key)})  # type: ignore[arg-type]

    def complete(self, artifact: L) -> L:
        """The artifact, with the repository's settings if it gives only a key."""
        if not is_key_only(artifact):
            return artifact
        self._place()
        return moved(artifact, self.location)

    def _place(self) -> Bucket:
        if not isinstance(place := self.location.place, Bucket):
            raise Invalid(
                "no artifact repository is configured: add the ConfigMap"
                f" {DEFAULT_CONFIG_MAP}, or give the artifact a bucket"
            )
        return place

    def _find(self) -> Json:
        ref, argo = self._ref, self._cluster.step_settings.argo_namespace
        name = (ref and ref.config_map) or DEFAULT_CONFIG_MAP
        for namespace in ("", argo) if ref and argo else ("",):
            found = self._cluster.resource(ResourceRef("ConfigMap", name, namespace)) or {}
            notes = found.get("metadata", {}).get("annotations") or {}
            # podwake can read any ConfigMap in Argo's namespace, but a workflow's author cannot.
            if namespace and name != DEFAULT_CONFIG_MAP and names.DEFAULT_REPOSITORY not in notes:
                break
            key = (ref and ref.key) or notes.get(names.DEFAULT_REPOSITORY, "")
            if (text := (found.get("data") or {}).get(key)) is not None:
                source = {"configMap": name, "key": key, "namespace": namespace or self._namespace}
                return source | {_SETTINGS: yaml_text.mapping(text, f"ConfigMap {name}: {key}")}
        if ref:
            key = f"the key '{ref.key}'" if ref.key else f"a key in {names.DEFAULT_REPOSITORY}"
            rule = f"; one in {argo} must have the annotation {names.DEFAULT_REPOSITORY}"
            rule = rule if argo and name != DEFAULT_CONFIG_MAP else ""
            raise Invalid(f"{_STATUS}: there is no ConfigMap '{name}' with {key}{rule}")
        return {"default": True, _SETTINGS: argo_config.section(self._cluster, _SETTINGS)}


def is_key_only(location: Location) -> bool:
    if not isinstance(place := location.place, Bucket):
        return False
    return not (place.bucket and (isinstance(place, Gcs) or place.endpoint))


def at(artifact: L, location: Location) -> L:
    """The artifact with the place of `location`."""
    return structs.replace(artifact, **{kind: getattr(location, kind) for kind in PLACES})


def moved(artifact: L, location: Location) -> L:
    """The artifact under its own key, in the bucket of `location`."""
    own, bucket = artifact.place, location.place
    assert isinstance(own, Bucket)
    if not isinstance(bucket, Bucket):
        raise Invalid("an artifact that gives only a key needs a location that is a bucket")
    place = structs.replace(bucket, key=own.key)
    return at(artifact, structs.replace(location, **{location.kinds[0]: place}))


def below(location: L, path: str) -> L:
    """The location of `path` inside this one."""
    match place := location.place:
        case HttpLocation() | Artifactory():
            base, mark, query = place.url.partition("?")
            place = structs.replace(place, url=f"{base.rstrip('/')}/{path}{mark}{query}")
        case _ if isinstance(place, Bucket):
            place = structs.replace(place, key=posixpath.normpath(f"{place.key or '.'}/{path}"))
        case _:
            raise Invalid(f"a {location.kinds[0]} artifact cannot have the subPath '{path}'")
    return structs.replace(location, **{location.kinds[0]: place})


def rendered(location: L, scope: Scope) -> L:
    return msgspec.convert(scope.render(msgspec.to_builtins(location)), type(location))
