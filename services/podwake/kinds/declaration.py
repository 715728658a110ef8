"""The declaration of a kind, from which every table of kinds in podwake is derived.

A kind's module holds its record (the fields that podwake keeps), its projection (the function that
copies those fields from the API's JSON) and a tuple named `KINDS`, which the registry finds.

To record more of a kind, add the field as `T | None = None` with a docstring, run
`python -m tests.support.schemas`, and raise `version`. Records written earlier then read None,
which means "not recorded", and ingest lists the kind again so that quiet objects gain the field.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from msgspec import structs

from podwake.kinds.base import Object
from podwake.kinds.projection import Data

if TYPE_CHECKING:
    from podwake.settings import Settings

T = TypeVar("T", bound=Object)

Texts = Mapping[str, str | None]
"""Named pieces of text about an object. None means that the field was not recorded."""


class Scope(Enum):
    NAMESPACED = auto()
    """Stored in the partition of its namespace."""
    CLUSTER = auto()
    """Stored in a topic with one partition."""
    NAMESPACE = auto()
    """Cluster-scoped, but stored with the namespace that has its name."""


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[T]):
    record: type[T]
    api_version: str
    plural: str
    short_names: tuple[str, ...] = ()
    """What users may type, besides the kind's name and its plural."""
    scope: Scope = Scope.NAMESPACED
    topic: str
    schema: str
    """The NAME of schemas/NAME.vN.avsc."""
    project: Callable[..., T | None]
    """Takes the API's JSON, and any `options`. It runs under `bounds.bounded`."""
    options: Callable[["Settings"], Mapping[str, Any]] = lambda settings: {}
    version: int = 1
    """The projection's version. Raise it whenever the same object would give another record."""
    columns: Callable[[T], Texts]
    """What `get` shows between the name and the age."""
    traits: Callable[[T], Texts]
    """What `timeline` reports when it changes. An empty text is reported as "no NAME"."""
    required: bool = False
    """Whether ingest refuses to start without permission to read it.

    A controller must not conclude anything from the absence of an optional kind's object. Leave a
    new kind optional, because the role of an upgraded installation does not grant it yet.
    """
    may_be_absent: bool = False
    """Whether a cluster may not serve it, as with a CRD."""
    filtered: bool = False
    """Whether the projection leaves some objects out, by returning None."""
    keeps_every_revision: bool = False
    """Whether updates that change no recorded field are logged, as writers need the revision."""
    template_path: tuple[str, ...] = ()
    """Where its pod template is, if ingest is to record which parts of that change."""
    explanatory: tuple[str, ...] = ()
    """Bulky fields that only answers use. They read None in a controller's view."""

    @property
    def name(self) -> str:
        return self.record.kind

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def how_to_grant(self) -> str:
        resource = f"{self.plural}.{self.group}" if self.group else self.plural
        return f"grant ingest get, list and watch on {resource}, as deploy/rbac.yaml does"

    def partition_key(self, obj: Object) -> str:
        return obj.name if self.scope is Scope.NAMESPACE else obj.namespace

    def projection(self, settings: "Settings") -> Callable[[Data], T | None]:
        """The projection as ingest runs it, which marks each record with its version."""
        project = partial(self.project, **self.options(settings))

        def marked(data: Data) -> T | None:
            if record := project(data):  # it is new, so nothing else holds it yet
                structs.force_setattr(record, "projection", self.version)
            return record

        return project if self.version == 1 else marked
