"""`memoize`: a template's outputs, kept by key in a ConfigMap of the workflow's namespace.

Only a ConfigMap with Argo's cache label is read or written. An entry is written after its node's
success is saved, so a crash in between costs one more miss, and never gives a false hit.
"""

import re
from collections import defaultdict

import msgspec
from msgspec import Struct, field

from podwake.controllers.workflow.engine import meter, names, times
from podwake.controllers.workflow.engine.cluster_state import ObjectWrite, ResourceRef
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import SUCCEEDED, Memoization, Values
from podwake.controllers.workflow.engine.spec import Json
from podwake.kinds.times import stamp

_KEY = re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,252}")
_CACHE = "Cache"


class _Entry(Struct, rename="camel"):
    node_id: str = field(name="nodeID")
    creation_timestamp: str
    last_hit_timestamp: str | None = None
    outputs: Values | None = None


class Memoize(Feature):
    def __init__(self, evaluator: Evaluator) -> None:
        super().__init__(evaluator)
        self._entries: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By cache and key, those of the nodes that have succeeded in this pass."""
        self._collected = 0

    def check_template(self, resolved: ResolvedTemplate) -> None:
        memoize = resolved.template.memoize
        if memoize and memoize.max_age and "{{" not in memoize.max_age:
            times.parse_duration(memoize.max_age, f"{resolved.where}.memoize.maxAge")

    def admit(self, execution: Execution) -> bool:
        node, call, target, scope, _ = execution
        memoize = target.template.memoize
        if not memoize or node.memoization_status or call.attempt is not None:
            return True
        key, name = scope.text(memoize.key), scope.text(memoize.cache.config_map.name)
        if not _KEY.fullmatch(key):
            raise Invalid(f"memoize: the key '{key}' is not made of letters, digits and hyphens")
        entry = self._look_up(name, key, scope.text(memoize.max_age))
        if entry and call.result and (entry.outputs is None or entry.outputs.result is None):
            entry = None  # the run that made it had no use for stdout
        node.memoization_status = Memoization(entry is not None, key, name)
        if entry:
            meter.charge_for(entry.outputs)
            node.outputs = entry.outputs
            self.evaluator.nodes.finish(node, SUCCEEDED)
        return entry is None

    def after_walk(self, outcome: tuple[str, str] | None) -> bool:
        """The workflow ends a pass later, so that the next one to start finds its entries."""
        self._collect()
        for name, data in self._entries.items():
            ref = ResourceRef("ConfigMap", name)
            try:
                cache = self._cache(name)
            except Invalid:
                continue
            if cache is None:  # even with no entry, so that workflows do not race for it later
                metadata = {"name": name, "labels": {names.CONFIGMAP_TYPE: _CACHE}}
                write = ObjectWrite("create", ref, {"metadata": metadata, "data": data})
            elif data:
                patch = {"metadata": {"uid": cache["metadata"]["uid"]}, "data": data}
                write = ObjectWrite("patch", ref, patch)
            else:
                continue
            self.evaluator.object_writes.append(write)
        if wrote := any(self._entries.values()):
            self.evaluator.wake_at = self.evaluator.now
        return not wrote

    def _look_up(self, name: str, key: str, max_age: str) -> _Entry | None:
        self._collect()
        stored = (self._cache(name) or {}).get("data") or {}
        if not (text := self._entries[name].get(key) or stored.get(key)):
            return None
        try:
            entry = msgspec.json.decode(text, type=_Entry)
            age = self.evaluator.now - times.parse_time(entry.creation_timestamp)
        except ValueError:
            raise Invalid(f"memoize: key '{key}' of ConfigMap '{name}' is malformed") from None
        return None if max_age and age > times.parse_duration(max_age, "memoize.maxAge") else entry

    def _collect(self) -> None:
        finished, now = self.evaluator.nodes.newly_finished, stamp(self.evaluator.now)
        for node in finished[self._collected :]:
            if (memo := node.memoization_status) and not memo.hit and node.phase == SUCCEEDED:
                entry = msgspec.json.encode(_Entry(node.id, now, now, node.outputs))
                self._entries[memo.cache_name][memo.key] = entry.decode()
        self._collected = len(finished)

    def _cache(self, name: str) -> Json | None:
        found = self.evaluator.cluster.resource(ResourceRef("ConfigMap", name))
        if found and (found["metadata"].get("labels") or {}).get(names.CONFIGMAP_TYPE) != _CACHE:
            raise Invalid(
                f"memoize: ConfigMap '{name}' lacks the label {names.CONFIGMAP_TYPE}={_CACHE}"
            )
        return found
