"""Turns the API's JSON into records, adding what only a comparison with the last version tells."""

from podwake.ingest.publisher import Publisher
from podwake.kinds.base import Object
from podwake.kinds.projection import Data
from podwake.kinds.registry import KINDS
from podwake.kinds.template import TemplateChanges
from podwake.settings import Settings


class Projector:
    def __init__(self, kind: str, publisher: Publisher, settings: Settings) -> None:
        declared = KINDS[kind]
        self._publisher = publisher
        self._state = publisher.kinds[kind]
        self._plain = declared.projection(settings)
        self._templates = TemplateChanges(declared.template_path)
        self.project = self._compared if declared.template_path else self._plain
        inherited = declared.template_path and any(slot.objects for slot in publisher.slots[kind])
        self._inherited_list = self._state.listed_at if inherited else None

    @property
    def needs_list(self) -> bool:
        """Whether the log has templates that only an earlier process has seen."""
        return self._state.listed_at == self._inherited_list

    def _compared(self, data: Data) -> Object | None:
        new = self._plain(data)
        logged = new and self._publisher.slot(new).objects.get(new.uid)
        return new and self._templates.compared(logged, new, data)
